use crate::{Error, Result};

/// The choice with this name, in any letter case. The error for an unknown one lists them all.
pub(crate) fn choose<T: Copy>(what: &str, name: &str, choices: &[(&str, T)]) -> Result<T> {
    if let Some((_, choice)) = choices.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
        return Ok(*choice);
    }
    let mut names: Vec<_> = choices.iter().map(|(known, _)| format!("'{known}'")).collect();
    let last = names.pop().unwrap_or_default();
    Err(Error::Argument(format!("unknown {what} '{name}'; use {} or {last}", names.join(", "))))
}
