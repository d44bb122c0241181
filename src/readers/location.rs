//! What the path given to a reader means.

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

/// A place in a store, and how the user spelled it.
pub(super) struct Root {
    pub path: Path,
    spelling: String,
}

pub(super) struct Glob {
    /// The folder before the first segment with a wildcard, if it may exist.
    pub root: Option<Root>,
    pub matcher: GlobMatcher,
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
        let path = match scheme.as_str() {
            "file" | "http" | "https" => percent_decode_str(path)
                .decode_utf8()
                .map_err(|_| plan_datafusion_err!("the escapes in '{text}' are not UTF-8"))?,
            _ => path.into(),
        };
        Ok(Self { origin: format!("{scheme}://{host}"), path: path.into_owned(), folder })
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

    /// The path taken as a glob, if it has a wildcard.
    pub fn glob(&self) -> Result<Option<Glob>> {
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
        Ok(Some(Glob {
            root: self.root(folder)?,
            matcher: compile(pattern).map_err(|error| plan_datafusion_err!("{error}"))?,
            folders: folders.ok().filter(|_| !pattern.contains("**")),
        }))
    }

    fn root(&self, path: &str) -> Result<Option<Root>> {
        let spelling = format!("{}{path}", self.origin);
        let in_store = if self.is_local() {
            let local = self.folder.join(if path.is_empty() { "." } else { path });
            check_kind(&local)?;
            // A store's paths are absolute and have no `..`.
            match std::fs::canonicalize(local) {
                Ok(absolute) => Path::from_absolute_path(absolute),
                Err(error)
                    if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
                {
                    return Ok(None);
                }
                Err(error) => return plan_err!("cannot read '{spelling}': {error}"),
            }
        } else {
            Path::parse(path)
        };
        let path =
            in_store.map_err(|error| plan_datafusion_err!("cannot read '{spelling}': {error}"))?;
        Ok(Some(Root { path, spelling }))
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.origin, self.path)
    }
}

impl Root {
    /// The part of `file`'s path below this root.
    pub fn relative<'a>(&self, file: &'a Path) -> &'a str {
        let file = file.as_ref();
        file.strip_prefix(self.path.as_ref()).unwrap_or(file).trim_start_matches('/')
    }

    /// `file`'s name as the user would write it.
    pub fn filename(&self, file: &Path) -> String {
        let (root, relative) = (&self.spelling, self.relative(file));
        let joined = root.is_empty() || root.ends_with('/') || relative.is_empty();
        format!("{root}{}{relative}", if joined { "" } else { "/" })
    }
}
