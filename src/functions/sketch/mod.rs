mod sketch_bytes;
mod sketch_delta;
mod sketch_patch;
mod sketch_registers;

pub(super) use sketch_bytes::SKETCH_BYTES;
pub(super) use sketch_delta::SKETCH_DELTA;
pub(super) use sketch_patch::SKETCH_PATCH;
pub(super) use sketch_registers::SKETCH_REGISTERS;

const FAMILY: &str = "Sketches";
