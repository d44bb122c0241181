//! The kernels against plain references, on the device that `BYTEFUSION_DEVICE` names.

mod bits;
mod bytes;
mod codec;
mod columns;
mod encoding;
mod files;
mod gpu;
mod outside;
mod pipeline;
mod reference;
mod search;
mod sketch;
mod snappy;

use bytefusion_kernels::{Device, Executor, Options};

fn options() -> Options {
    let mut options = Options::default();
    if let Ok(device) = std::env::var("BYTEFUSION_DEVICE") {
        options.device = device.parse().unwrap();
    }
    options
}

fn on_cpu() -> Executor {
    let mut options = Options::default();
    options.device = Device::Cpu;
    Executor::new(options)
}

fn executor() -> Executor {
    Executor::new(options())
}
