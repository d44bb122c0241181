/// An argument that is either the same for all rows or given for each.
#[derive(Debug, Clone, Copy)]
pub enum Choice<'a, T> {
    /// One value for every row.
    All(T),
    /// A value for each row. `None` makes the row's result NULL.
    Each(&'a [Option<T>]),
}

impl<T> From<T> for Choice<'_, T> {
    fn from(value: T) -> Self {
        Self::All(value)
    }
}

impl<T: Copy> Choice<'_, T> {
    #[inline]
    pub(crate) fn get(&self, row: usize) -> Option<T> {
        match self {
            Self::All(value) => Some(*value),
            Self::Each(values) => values[row],
        }
    }
}
