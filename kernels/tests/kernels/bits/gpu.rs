//! Work that does not fit `device_memory`.

use arrow_array::{Array, Int64Array};
use bytefusion_kernels::search::{Method, Metric, Threshold};
use bytefusion_kernels::{Device, bits};

use super::equihash::leaves;
use crate::columns::{Random, binary};
use crate::gpu::on;
use crate::search::join;

#[test]
#[ignore = "needs a GPU"]
fn a_group_larger_than_device_memory_fails_on_gpu_and_runs_on_the_cpu_in_auto() {
    let values = leaves(96, 5, b"a header");
    let ids = Int64Array::from_iter_values(0..values.len() as i64);
    let solve = |executor: &mut _| bits::xor_solve(executor, &ids, &values, &[ids.len()], 5);
    let wanted = solve(&mut on(Device::Gpu, None)).unwrap();

    let error = solve(&mut on(Device::Gpu, Some(4 << 20))).unwrap_err();
    assert!(error.to_string().contains("device_memory is 4194304"), "{error}");
    let mut auto = on(Device::Auto, Some(4 << 20));
    for _ in 0..20 {
        assert!(solve(&mut auto).unwrap() == wanted.clone());
    }
    assert_eq!(auto.gpu_usage().rows, 0);
}

#[test]
#[ignore = "needs a GPU"]
fn a_join_larger_than_device_memory_is_split() {
    let random = &mut Random(1);
    let [left, right] = [3000, 9000].map(|rows| binary((0..rows).map(|_| random.bytes(32))));
    let join = |mut executor| {
        join(
            &mut executor,
            [&left, &right],
            Metric::Hamming,
            Threshold::AtMost(100.0),
            Method::Cheapest,
        )
        .unwrap()
    };
    let wanted = join(on(Device::Cpu, None));
    assert!(wanted.len() > 1000);
    for device_memory in [None, Some(16 << 20), Some(1 << 20)] {
        assert!(join(on(Device::Gpu, device_memory)) == wanted, "{device_memory:?}");
    }
}
