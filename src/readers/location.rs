//! What the path given to a reader means.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::PathBuf;

use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use globset::{GlobBuilder, GlobMatcher};
use object_store::path::Path;
use percent_encoding::percent_decode_str;
use url::Url;

/// A local path or a URL, which may name a file, a folder or a glob.
#[derive(Debug)]
pub(super) struct Location {
    /// `scheme://host`, or empty for a plain local path.
    origin: String,
    path: String,
    /// Where a relative path starts. Empty, it is the working folder.
    folder: PathBuf,
}

/// Where a listing starts.
pub(super) struct Root {
    /// A key in a store, or a local path that is absolute and has no links.
    pub path: OsString,
    is_local: bool,
    /// As the user wrote it.
    spelling: String,
}

/// A glob from its first segment with a wildcard on.
pub(super) struct Pattern {
    pub files: GlobMatcher,
    /// A matcher for each level of subfolders on the way to the files, unless the pattern leaves
    /// their number open.
    pub folders: Option<Vec<GlobMatcher>>,
}

/// Refuses a URL that holds credentials, which no store would use and every message would show.
pub fn check_url(text: &str) -> Result<()> {
    let Ok(url) = Url::parse(text) else {
        // A password with a slash is the usual reason.
        return match text.split_once("://") {
            Some((scheme, rest)) if rest.contains('@') && !scheme.contains('/') => {
                plan_err!(
                    "a URL of {scheme}:// seems to hold credentials; give them in the environment"
                )
            }
            _ => Ok(()),
        };
    };
    let place = format!("{}://{}", url.scheme(), url.host_str().unwrap_or_default());
    // In other schemes, a user name can be a container.
    if url.password().is_some() || (url.scheme().starts_with("http") && !url.username().is_empty())
    {
        return plan_err!("a URL of {place} holds credentials; give them in the environment");
    }
    if url.scheme().starts_with("http") && url.query().is_some_and(|query| query.contains('=')) {
        return plan_err!(
            "a URL of {place} has a query, as a signed one does; that is not supported"
        );
    }
    Ok(())
}

/// Refuses a pipe or a device. Opening one can wait for ever, and it has no size.
pub fn check_kind(local: &std::path::Path) -> Result<()> {
    match local.metadata() {
        Ok(found) if !found.is_file() && !found.is_dir() => {
            plan_err!("'{}' is a pipe or a device; save it as a file first", local.display())
        }
        _ => Ok(()),
    }
}

/// To a web server, `a%2Fb` is not `a/b`, but a store's path has no escapes. So this escapes `%2F`
/// once more, and it stays in the path. The hosts' client takes that off again as it sends it.
pub fn keeping_escaped_slashes(url: &str) -> String {
    let escaped = |part: &str| match part.trim_start_matches("25").get(..2) {
        Some("2F" | "2f") => format!("%25{part}"),
        _ => format!("%{part}"),
    };
    let mut parts = url.split('%');
    parts.next().map(String::from).into_iter().chain(parts.map(escaped)).collect()
}

impl Location {
    pub fn parse(text: &str, folder: PathBuf) -> Result<Self> {
        if text.is_empty() {
            return plan_err!("the path is empty");
        }
        check_url(text)?;
        let is_scheme = |scheme: &str| {
            scheme.len() > 1
                && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
        };
        // Not `Url::parse`, which would take the `?` of a glob or the `#` of a name for syntax.
        let Some((scheme, rest)) = text.split_once("://").filter(|(scheme, _)| is_scheme(scheme))
        else {
            let home =
                std::env::home_dir().and_then(|home| home.into_os_string().into_string().ok());
            let path = match (text.strip_prefix("~/"), home) {
                (Some(rest), Some(home)) => format!("{home}/{rest}"),
                _ => text.to_owned(),
            };
            return Ok(Self { origin: String::new(), path, folder });
        };
        let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let scheme = scheme.to_ascii_lowercase();
        let unescaped = |path: &str| {
            let path = percent_decode_str(path).decode_utf8().map(String::from);
            path.map_err(|_| plan_datafusion_err!("the escapes in '{text}' are not UTF-8"))
        };
        let path = match scheme.as_str() {
            "file" => unescaped(path)?,
            "http" | "https" => unescaped(&keeping_escaped_slashes(path))?,
            _ => path.into(),
        };
        Ok(Self { origin: format!("{scheme}://{host}"), path, folder })
    }

    pub fn is_local(&self) -> bool {
        matches!(self.origin.as_str(), "" | "file://")
    }

    pub fn is_web(&self) -> bool {
        self.origin.starts_with("http://") || self.origin.starts_with("https://")
    }

    /// A store may also hold an object of a folder's name, or answer for it with an index page.
    pub fn is_remote_folder(&self) -> bool {
        !self.is_local() && self.path.ends_with('/')
    }

    pub fn store_url(&self) -> Result<ObjectStoreUrl> {
        match self.is_local() {
            true => Ok(ObjectStoreUrl::local_filesystem()),
            false => ObjectStoreUrl::parse(&self.origin),
        }
    }

    /// The path taken literally, if it may exist.
    pub fn literal(&self) -> Result<Option<Root>> {
        self.root(&self.path)
    }

    /// The path taken as a glob, if it has a wildcard: its folder, if that may exist, and the rest.
    pub fn glob(&self) -> Result<Option<(Option<Root>, Pattern)>> {
        let Some(wildcard) = self.path.find(['*', '?', '[', '{']) else {
            return Ok(None);
        };
        let folder_end = self.path[..wildcard].rfind('/').map_or(0, |slash| slash + 1);
        let (folder, pattern) = self.path.split_at(folder_end);
        let compile = |pattern| {
            let glob = GlobBuilder::new(pattern).literal_separator(true).build();
            glob.map(|glob| glob.compile_matcher())
        };
        let mut segments: Vec<_> = pattern.split('/').collect();
        segments.pop();
        // A slash inside braces leaves a segment that does not compile.
        let folders = segments.into_iter().map(compile).collect::<Result<Vec<_>, _>>();
        let pattern = Pattern {
            files: compile(pattern).map_err(|error| plan_datafusion_err!("{error}"))?,
            folders: folders.ok().filter(|_| !pattern.contains("**")),
        };
        Ok(Some((self.root(folder)?, pattern)))
    }

    fn root(&self, path: &str) -> Result<Option<Root>> {
        let spelling = format!("{}{path}", self.origin);
        if !self.is_local() {
            return Ok(Some(Root { path: path.into(), is_local: false, spelling }));
        }
        let local = self.folder.join(if path.is_empty() { "." } else { path });
        check_kind(&local)?;
        match std::fs::canonicalize(local) {
            Ok(real) => Ok(Some(Root { path: real.into(), is_local: true, spelling })),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Ok(None)
            }
            Err(error) => plan_err!("cannot read '{spelling}': {error}"),
        }
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.origin, self.path)
    }
}

impl Root {
    pub fn in_store(&self) -> Result<Path, object_store::path::Error> {
        match self.is_local {
            true => Path::from_absolute_path(&self.path),
            false => Path::parse(self.path.to_string_lossy()),
        }
    }

    /// The name that the user would write for a file at `relative` below this root.
    pub fn filename(&self, relative: &str) -> String {
        let root = &self.spelling;
        let joined = root.is_empty() || root.ends_with('/') || relative.is_empty();
        format!("{root}{}{relative}", if joined { "" } else { "/" })
    }
}

impl Pattern {
    /// Whether files in the folder at `relative` can match, given that those in its parent can.
    pub fn may_enter(&self, relative: &std::path::Path) -> bool {
        let Some(levels) = &self.folders else { return true };
        let last = relative.iter().enumerate().last();
        last.is_some_and(|(depth, name)| {
            levels.get(depth).is_some_and(|level| level.is_match(name))
        })
    }
}
