//! The device layer on a real GPU.

use std::time::{Duration, Instant};

use arrow_array::{Array, ArrayRef, BinaryViewArray};
use bytefusion_kernels::encoding::{self, Method};
use bytefusion_kernels::sketch::{self, Parameters};
use bytefusion_kernels::{Device, Executor, Options, bytes, gpus, snappy};

use crate::columns::{Random, binary};
use crate::snappy::compress;

pub fn on(device: Device, device_memory: Option<u64>) -> Executor {
    let mut options = Options::default();
    (options.device, options.device_memory) = (device, device_memory);
    Executor::new(options)
}

fn values(seed: u64, rows: usize, longest: usize) -> Vec<Vec<u8>> {
    let mut random = Random(seed);
    let value = |_| {
        let length = random.below(longest) >> random.below(8);
        random.value(length)
    };
    (0..rows).map(value).collect()
}

/// Every kernel's result for these values.
fn run_all(executor: &mut Executor, values: &[Vec<u8>]) -> Vec<ArrayRef> {
    let array = BinaryViewArray::from_iter_values(values);
    let blocks = binary(values.iter().map(|value| compress(value)));
    let sketches =
        sketch::sketch_rows(executor, &array, Parameters::bytes(8, 256, 6, 1).unwrap()).unwrap();
    let (bases, children) =
        (sketches.slice(1, array.len() - 1), sketches.slice(0, array.len() - 1));
    let deltas = sketch::delta(executor, &bases, &children).unwrap();
    let patches = arrow_array::cast::as_struct_array(&deltas).column(4);

    let mut grouped = bytes::Histograms::default();
    grouped.grow(1);
    grouped.add(executor, &array, None).unwrap();
    grouped.grow(7);
    let groups: Vec<_> = (0..array.len()).map(|row| row % 7).collect();
    grouped.add(executor, &array, Some(&groups)).unwrap();

    let patterns = bytes::Patterns::new(&binary(["of ", "of a", "\0"])).unwrap();
    let results = [
        bytes::entropy(executor, &array),
        bytes::byte_histogram(executor, &array),
        bytes::byte_stats(executor, &array),
        bytes::entropy_profile(executor, &array, 1000),
        bytes::bit_plane(executor, &array, 5),
        bytes::find_signatures(executor, &array, &patterns),
        grouped.into_lists(),
        snappy::decode(executor, &blocks, snappy::Format::Raw),
        encoding::encoding_id(executor, &array, Method::Auto),
        encoding::encoding_id(executor, &array, Method::Histogram),
        sketch::registers(executor, &sketches),
        sketch::patch(executor, &bases, patches),
    ];
    results.into_iter().map(Result::unwrap).chain([sketches, deltas]).collect()
}

#[test]
#[ignore = "needs a GPU"]
fn batches_larger_than_device_memory_are_split() {
    let values = values(1, 1500, 60_000);
    let wanted = run_all(&mut on(Device::Cpu, None), &values);
    for device_memory in [None, Some(16 << 20), Some(512 << 10)] {
        let mut executor = on(Device::Gpu, device_memory);
        assert!(run_all(&mut executor, &values) == wanted, "{device_memory:?}");
        assert_eq!(executor.cpu_usage().rows, 0);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn values_that_span_many_staging_slots() {
    let mut random = Random(2);
    let values = [3, 9_000_001, 0, 1 << 20, 5_000_000].map(|length| random.value(length));
    let wanted = run_all(&mut on(Device::Cpu, None), &values);
    assert!(run_all(&mut on(Device::Gpu, None), &values) == wanted);
}

#[test]
#[ignore = "needs a GPU"]
fn many_threads_share_a_small_budget() {
    std::thread::scope(|scope| {
        for seed in 0..24 {
            scope.spawn(move || {
                let values = values(seed, 60, 200_000);
                let found = run_all(&mut on(Device::Gpu, Some(1 << 20)), &values);
                assert!(found == run_all(&mut on(Device::Cpu, None), &values));
            });
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn only_the_bytes_of_live_rows_travel() {
    let array = BinaryViewArray::from_iter_values(vec![[7; 10_000]; 100]).slice(40, 2);
    let mut executor = on(Device::Gpu, None);
    bytes::entropy(&mut executor, &array).unwrap();
    assert!((20_000..20_100).contains(&executor.gpu_usage().bytes_to_device));
    assert_eq!(executor.gpu_usage().bytes_from_device, 16);
}

#[test]
#[ignore = "needs a GPU"]
fn a_value_larger_than_device_memory_fails_on_gpu_and_runs_on_the_cpu_in_auto() {
    let array = binary([vec![1; 2 << 20]]);
    let error = bytes::entropy(&mut on(Device::Gpu, Some(1 << 20)), &array).unwrap_err();
    assert!(error.to_string().contains("device_memory is 1048576"), "{error}");

    wait_until_auto_uses_the_gpu();
    let mut executor = on(Device::Auto, Some(1 << 20));
    bytes::entropy(&mut executor, &array).unwrap();
    assert_eq!((executor.cpu_usage().rows, executor.gpu_usage().rows), (1, 0));
}

fn wait_until_auto_uses_the_gpu() {
    let array = binary(values(4, 4000, 16_000));
    let wanted = bytes::entropy(&mut on(Device::Cpu, None), &array).unwrap();
    let (mut executor, start) = (on(Device::Auto, None), Instant::now());
    while executor.gpu_usage().rows == 0 {
        assert!(start.elapsed() < Duration::from_secs(60), "auto never used the GPU");
        assert!(bytes::entropy(&mut executor, &array).unwrap() == wanted.clone());
    }
}

#[test]
#[ignore = "needs a GPU"]
fn auto_moves_large_work_to_the_gpu_and_keeps_small_work_on_the_cpu() {
    wait_until_auto_uses_the_gpu();
    let mut executor = on(Device::Auto, None);
    bytes::entropy(&mut executor, &binary(["short"])).unwrap();
    assert_eq!((executor.cpu_usage().rows, executor.gpu_usage().rows), (1, 0));
}

#[test]
#[ignore = "needs a GPU"]
fn the_gpu_is_listed_and_a_wrong_index_is_named() {
    let found = gpus().unwrap();
    assert!(found[0].available && found[0].memory_bytes > 1 << 30, "{found:?}");
    let mut options = Options::default();
    (options.device, options.gpu_index) = (Device::Gpu, found.len());
    let error = bytes::entropy(&mut Executor::new(options), &binary(["a"])).unwrap_err();
    assert!(error.to_string().contains("gpu_index"), "{error}");
}
