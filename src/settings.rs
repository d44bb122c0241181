use std::env::{self, VarError};

use bytefusion_kernels::{Device, Options};
use datafusion::common::config::ConfigEntry;
use datafusion::common::{config_datafusion_err, config_err};
use datafusion::error::Result;

/// Where bytefusion's functions run, and within which limits. In SQL, `SET bytefusion.NAME = ...`
/// changes them for the session.
///
/// ```
/// use bytefusion::{Device, Settings};
///
/// let settings = Settings::from_env()?.with_device(Device::Cpu).without_readers();
/// # Ok::<(), datafusion::error::DataFusionError>(())
/// ```
// Not `Copy`, so that a later setting can hold text.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Settings {
    pub(crate) kernels: Options,
    pub(crate) device_cache: u64,
    pub(crate) skip_unreadable: bool,
    pub(crate) follow_links: bool,
    fusion: bool,
    pub(crate) parquet_pages: bool,
    pub(crate) readers: bool,
    pub(crate) optimizer_rules: bool,
}

impl Default for Settings {
    /// The defaults, whatever the environment says.
    fn default() -> Self {
        Self {
            kernels: Options::default(),
            device_cache: 0,
            skip_unreadable: false,
            follow_links: true,
            fusion: true,
            parquet_pages: true,
            readers: true,
            optimizer_rules: true,
        }
    }
}

impl Settings {
    /// The defaults, changed by any `BYTEFUSION_NAME` environment variable that is not empty.
    pub fn from_env() -> Result<Self> {
        Self::default().with_environment()
    }

    pub(crate) fn with_environment(mut self) -> Result<Self> {
        for setting in SETTINGS {
            let variable = format!("BYTEFUSION_{}", setting.name.to_ascii_uppercase());
            let outcome = match env::var(&variable) {
                Err(VarError::NotPresent) => Ok(()),
                Err(error) => Err(error.to_string()),
                Ok(value) if value.trim().is_empty() => Ok(()),
                Ok(value) => (setting.set)(&mut self, value.trim()),
            };
            outcome.map_err(|cause| config_datafusion_err!("{variable}: {cause}"))?;
        }
        Ok(self)
    }

    /// Where functions run. The default is [`Device::Auto`].
    pub fn with_device(mut self, device: Device) -> Self {
        self.kernels.device = device;
        self
    }

    /// Which GPU to use. The default is 0.
    pub fn with_gpu_index(mut self, index: usize) -> Self {
        self.kernels.gpu_index = index;
        self
    }

    /// The most GPU memory for working buffers. The default is half of what is free.
    pub fn with_device_memory(mut self, bytes: u64) -> Self {
        self.kernels.device_memory = Some(bytes);
        self
    }

    /// The GPU memory in which the session keeps columns between queries. By default it has none.
    pub fn with_device_cache(mut self, bytes: u64) -> Self {
        self.device_cache = bytes;
        self
    }

    /// Whether readers warn about a file that they cannot read and go on. By default they fail.
    pub fn with_skip_unreadable(mut self, skip: bool) -> Self {
        self.skip_unreadable = skip;
        self
    }

    /// Whether readers follow symbolic links inside a folder. By default they do.
    pub fn with_follow_links(mut self, follow: bool) -> Self {
        self.follow_links = follow;
        self
    }

    /// The most bytes that one call may return for one batch. The default is 16 GiB.
    pub fn with_max_output_bytes(mut self, bytes: u64) -> Self {
        self.kernels.max_output_bytes = bytes;
        self
    }

    /// The most that one value may decompress to. By default it is 2 GiB.
    pub fn with_max_decompressed_bytes(mut self, bytes: u64) -> Self {
        self.kernels.max_decompressed_bytes = bytes;
        self
    }

    /// Whether calls on one column are computed together, and each only once. By default they are.
    pub fn with_fusion(mut self, fusion: bool) -> Self {
        self.fusion = fusion;
        self
    }

    /// Whether fused calls read a Parquet column from its pages. By default they do.
    pub fn with_parquet_pages(mut self, pages: bool) -> Self {
        self.parquet_pages = pages;
        self
    }

    /// Leaves out the readers, for an app that serves untrusted SQL. No statement can undo this.
    pub fn without_readers(mut self) -> Self {
        self.readers = false;
        self
    }

    /// Leaves out the optimizer rules, so that nothing is fused and a similarity join runs as a
    /// plain nested loop.
    pub fn without_optimizer_rules(mut self) -> Self {
        self.optimizer_rules = false;
        self
    }

    pub(crate) fn fuses(&self) -> bool {
        self.fusion && self.optimizer_rules
    }

    pub(crate) fn caches(&self) -> bool {
        self.device_cache > 0 && self.kernels.device != Device::Cpu
    }

    pub(crate) fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let Some(setting) = SETTINGS.iter().find(|known| known.name.eq_ignore_ascii_case(name))
        else {
            let names = SETTINGS.map(|setting| setting.name).join(", ");
            return config_err!("unknown setting 'bytefusion.{name}'; there are {names}");
        };
        (setting.set)(self, value.trim())
            .map_err(|cause| config_datafusion_err!("bytefusion.{}: {cause}", setting.name))
    }

    /// Keys carry the prefix, which `SHOW` needs.
    pub(crate) fn entries(&self) -> Vec<ConfigEntry> {
        let entry = |setting: &Setting| ConfigEntry {
            key: format!("bytefusion.{}", setting.name),
            value: Some((setting.get)(self)),
            description: setting.description,
        };
        SETTINGS.iter().map(entry).collect()
    }
}

/// A setting as text. `set` accepts whatever `get` gives.
#[derive(Clone, Copy)]
struct Setting {
    name: &'static str,
    description: &'static str,
    get: fn(&Settings) -> String,
    set: fn(&mut Settings, &str) -> Result<(), String>,
}

const SETTINGS: [Setting; 10] = [
    Setting {
        name: "device",
        description: "`auto` uses the GPU where it is faster, and the CPU when there is none or it \
            fails. `gpu` runs every function that has a kernel there, or fails with the reason. \
            `cpu` never loads the driver.",
        get: |settings| settings.kernels.device.to_string(),
        set: |settings, value| {
            settings.kernels.device = value.parse().map_err(|error| format!("{error}"))?;
            Ok(())
        },
    },
    Setting {
        name: "gpu_index",
        description: "Which GPU to use.",
        get: |settings| settings.kernels.gpu_index.to_string(),
        set: |settings, value| {
            let index = value.parse().map_err(|_| format!("'{value}' is not a number from 0 up"));
            index.map(|index| settings.kernels.gpu_index = index)
        },
    },
    Setting {
        name: "device_memory",
        description: "The most GPU memory for working buffers, such as `8g`. `auto` is half of \
            what is free when the GPU starts. Sessions in one process share a GPU's pool.",
        get: |settings| settings.kernels.device_memory.map_or("auto".into(), format_size),
        set: |settings, value| {
            let chosen = !value.eq_ignore_ascii_case("auto");
            settings.kernels.device_memory = chosen.then(|| parse_size(value)).transpose()?;
            Ok(())
        },
    },
    Setting {
        name: "device_cache",
        description: "The GPU memory in which the session keeps columns between queries, such as \
            `40g`. It comes on top of `device_memory`, and needs `fusion`.",
        get: |settings| format_size(settings.device_cache),
        set: |settings, value| parse_size(value).map(|size| settings.device_cache = size),
    },
    Setting {
        name: "skip_unreadable",
        description: "Whether readers warn about a file that they cannot read and go on, instead \
            of failing with its name.",
        get: |settings| settings.skip_unreadable.to_string(),
        set: |settings, value| parse_switch(value).map(|skip| settings.skip_unreadable = skip),
    },
    Setting {
        name: "follow_links",
        description: "Whether readers follow symbolic links inside a folder.",
        get: |settings| settings.follow_links.to_string(),
        set: |settings, value| parse_switch(value).map(|follow| settings.follow_links = follow),
    },
    Setting {
        name: "max_output_bytes",
        description: "The most that one scalar call may return as bytes, text or lists for one \
            batch. It is checked before allocating.",
        get: |settings| format_size(settings.kernels.max_output_bytes),
        set: |settings, value| {
            parse_size(value).map(|size| settings.kernels.max_output_bytes = size)
        },
    },
    Setting {
        name: "max_decompressed_bytes",
        description: "The most that one value may decompress to. Past it the value is bad data, so \
            `try_decompress` gives NULL for a bomb and goes on.",
        get: |settings| format_size(settings.kernels.max_decompressed_bytes),
        set: |settings, value| {
            parse_size(value).map(|size| settings.kernels.max_decompressed_bytes = size)
        },
    },
    Setting {
        name: "fusion",
        description: "Whether calls on one column are computed together, and each only once.",
        get: |settings| settings.fusion.to_string(),
        set: |settings, value| parse_switch(value).map(|fusion| settings.fusion = fusion),
    },
    Setting {
        name: "parquet_pages",
        description: "Whether a Parquet column that bytefusion's functions use is read from \
            its pages, which a GPU then gets still compressed. It needs `fusion`.",
        get: |settings| settings.parquet_pages.to_string(),
        set: |settings, value| parse_switch(value).map(|pages| settings.parquet_pages = pages),
    },
];

fn parse_switch(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err(format!("unknown value '{text}'; use 'true' or 'false'")),
    }
}

fn parse_size(text: &str) -> Result<u64, String> {
    let size = parse_size::Config::new().with_binary().parse_size(text);
    size.map_err(|_| format!("'{text}' is not a size such as 65536, 512m or 8g"))
}

fn format_size(bytes: u64) -> String {
    let units = [(30, "g"), (20, "m"), (10, "k")];
    match units.into_iter().find(|(bits, _)| bytes > 0 && bytes.trailing_zeros() >= *bits) {
        Some((bits, unit)) => format!("{}{unit}", bytes >> bits),
        None => bytes.to_string(),
    }
}
