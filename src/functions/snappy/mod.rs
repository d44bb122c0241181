mod snappy_decode;

pub(super) use snappy_decode::{SNAPPY_DECODE, TRY_SNAPPY_DECODE};

const FAMILY: &str = "Snappy";
