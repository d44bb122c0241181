//! What the optimizer may rely on about a scalar function.

#[derive(Clone, Copy)]
pub(crate) struct Properties {
    pub result: Size,
    /// Whether some bytes make it fail, when its other arguments are constants.
    pub can_fail: bool,
    /// About how many times its input it takes on the GPU for bytes that it makes.
    pub growth: usize,
    /// Whether it is free once another function has counted the bytes, and so should come after it.
    pub is_by_product: bool,
    /// Whether its kernel takes only bytes that a pipeline keeps on the GPU.
    pub needs_pipeline: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Size {
    /// A few bytes for each row.
    Small,
    /// No more bytes than it gets.
    Part,
    Any,
}

impl Properties {
    /// These hold for any function.
    pub const ANY: Self = Self {
        result: Size::Any,
        can_fail: true,
        growth: 0,
        is_by_product: false,
        needs_pipeline: false,
    };
    pub const SMALL: Self = Self { result: Size::Small, can_fail: false, ..Self::ANY };
    pub const PART: Self = Self { result: Size::Part, can_fail: false, growth: 1, ..Self::ANY };
}
