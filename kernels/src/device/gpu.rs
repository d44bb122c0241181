//! The process's GPUs, each opened once and shared by all sessions.

use std::collections::{BTreeMap, HashMap};
use std::ffi::CStr;
use std::sync::OnceLock;

use parking_lot::{Mutex, RwLock};

use super::driver::{Card, Context, Entered, Function, LoadedModule};
use super::pool::Pool;
use super::{Kernel, Module, staging};
use crate::{Error, Result};

/// What the committed PTX is compiled for, and by.
const MIN_COMPUTE_CAPABILITY: (i32, i32) = (7, 5);
const MIN_DRIVER_VERSION: (i32, i32) = (12, 2);

static OPEN: RwLock<BTreeMap<usize, &'static Gpu>> = RwLock::new(BTreeMap::new());

/// One GPU with its context, kernels and memory.
pub(crate) struct Gpu {
    context: Context,
    capability: usize,
    default_budget: usize,
    modules: Mutex<HashMap<&'static str, LoadedModule>>,
    functions: RwLock<HashMap<&'static CStr, Function>>,
    pub(super) pool: Pool,
    /// The fault that made the context unusable for the rest of the process.
    fault: OnceLock<String>,
}

impl Gpu {
    /// The GPU with this index, started if need be, which takes about a third of a second.
    pub fn open(index: usize) -> Result<&'static Self> {
        static STARTING: Mutex<()> = Mutex::new(());

        if let Some(gpu) = Self::opened(index) {
            return Ok(gpu);
        }
        let _alone = STARTING.lock();
        if let Some(gpu) = Self::opened(index) {
            return Ok(gpu);
        }
        let gpu = Box::leak(Box::new(Self::start(index)?));
        OPEN.write().insert(index, gpu);
        Ok(gpu)
    }

    /// The GPU with this index if it has been started. This never waits for a start.
    pub fn opened(index: usize) -> Option<&'static Self> {
        OPEN.read().get(&index).copied()
    }

    fn start(index: usize) -> Result<Self> {
        let cards = Card::all()?;
        let card = cards.get(index).ok_or_else(|| {
            let last = cards.len() - 1;
            Error::Gpu(format!("gpu_index is {index}, but the last GPU is {last}"))
        })?;
        check_support(card)?;
        let context = card.context()?;
        let default_budget = context.enter()?.free_bytes()? / 2;
        let (major, minor) = card.compute_capability()?;
        Ok(Self {
            context,
            capability: (10 * major + minor) as usize,
            default_budget,
            modules: Mutex::default(),
            functions: RwLock::default(),
            pool: Pool::default(),
            fault: OnceLock::new(),
        })
    }

    /// Its compute capability, such as 90 for 9.0.
    pub fn capability(&self) -> usize {
        self.capability
    }

    /// Half of the memory that was free at the start.
    pub fn default_budget(&self) -> usize {
        self.default_budget
    }

    /// The most that a cache may hold and still leave room for work: all but an eighth of that memory.
    pub fn cache_limit(&self) -> usize {
        self.default_budget / 4 * 7
    }

    /// Has the driver compile all that `module` needs, so that no later call waits for it.
    pub fn prepare(&self, module: &'static Module) -> Result<()> {
        let _entered = self.enter()?;
        self.function(&staging::COPY)?;
        self.module(module).map(drop)
    }

    pub fn is_lost(&self) -> bool {
        self.fault.get().is_some()
    }

    pub(super) fn lose(&self, fault: Error) {
        self.fault.get_or_init(|| match fault {
            Error::GpuFault(cause) => format!("it was lost when {cause}"),
            other => other.to_string(),
        });
    }

    pub(super) fn enter(&self) -> Result<Entered> {
        match self.fault.get() {
            Some(fault) => Err(Error::GpuFault(fault.clone())),
            None => self.context.enter(),
        }
    }

    /// This never waits for a module that is being compiled.
    pub(super) fn has_loaded(&self, kernel: &Kernel) -> bool {
        self.functions.read().contains_key(kernel.name)
            || self.modules.try_lock().is_some_and(|loaded| loaded.contains_key(kernel.module.name))
    }

    pub(super) fn function(&self, kernel: &Kernel) -> Result<Function> {
        if let Some(function) = self.functions.read().get(kernel.name) {
            return Ok(*function);
        }
        let function = self.module(kernel.module)?.function(kernel.name)?;
        self.functions.write().insert(kernel.name, function);
        #[cfg(feature = "faults")]
        super::faults::note_first_use(kernel.name);
        Ok(function)
    }

    fn module(&self, module: &'static Module) -> Result<LoadedModule> {
        let mut modules = self.modules.lock();
        if let Some(loaded) = modules.get(module.name) {
            return Ok(*loaded);
        }
        let loaded = LoadedModule::new(module.ptx)?;
        modules.insert(module.name, loaded);
        Ok(loaded)
    }
}

/// Describes a card that can run the kernels, or says why it cannot.
fn check_support(card: &Card) -> Result<String> {
    let dotted = |(major, minor)| format!("{major}.{minor}");
    let (capability, driver) = (card.compute_capability()?, card.driver_version()?);
    let found =
        format!("compute capability {}, driver for CUDA {}", dotted(capability), dotted(driver));
    if capability < MIN_COMPUTE_CAPABILITY || driver < MIN_DRIVER_VERSION {
        return Err(Error::Gpu(format!(
            "found {found}, but the kernels need {} and {} or later",
            dotted(MIN_COMPUTE_CAPABILITY),
            dotted(MIN_DRIVER_VERSION)
        )));
    }
    Ok(found)
}

/// What the driver says about one GPU.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct GpuInfo {
    /// The product's name.
    pub name: String,
    /// Its memory, used or not.
    pub memory_bytes: u64,
    /// Whether kernels can run on it.
    pub available: bool,
    /// Its compute capability and driver, or why it is not available.
    pub detail: String,
}

/// The host's GPUs in the order of [`Options::gpu_index`](crate::Options::gpu_index), or the
/// reason why there is none. This loads the driver but starts no GPU.
pub fn gpus() -> Result<Vec<GpuInfo>> {
    let describe = |(index, card): (usize, &Card)| {
        let support = match Gpu::opened(index).and_then(|gpu| gpu.fault.get()) {
            Some(fault) => Err(Error::Gpu(fault.clone())),
            None => check_support(card),
        };
        Ok(GpuInfo {
            name: card.name()?,
            memory_bytes: card.memory_bytes()? as u64,
            available: support.is_ok(),
            detail: support.unwrap_or_else(|error| error.to_string()),
        })
    };
    Card::all()?.iter().enumerate().map(describe).collect()
}
