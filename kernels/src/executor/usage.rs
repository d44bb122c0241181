use std::ops::AddAssign;
use std::time::Duration;

/// The work that one device did.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Values computed. A dictionary counts each entry that it uses once.
    pub rows: u64,
    /// The size of those values.
    pub input_bytes: u64,
    /// Bytes sent over the link.
    pub bytes_to_device: u64,
    /// Bytes fetched over the link.
    pub bytes_from_device: u64,
    /// For the CPU: pieces of work that it took over because the GPU failed.
    pub fallbacks: u64,
    /// How long the calling thread was busy or waiting.
    pub time: Duration,
}

impl Usage {
    pub(super) fn count(&mut self, rows: usize, bytes: usize, time: Duration) {
        self.rows += rows as u64;
        self.input_bytes += bytes as u64;
        self.time += time;
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.rows += other.rows;
        self.input_bytes += other.input_bytes;
        self.bytes_to_device += other.bytes_to_device;
        self.bytes_from_device += other.bytes_from_device;
        self.fallbacks += other.fallbacks;
        self.time += other.time;
    }
}
