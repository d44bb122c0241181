//! A program that uses all the public Rust API of both crates, as it was released. Lines are only
//! added, so a change that breaks a user's program stops this one from compiling.

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::str::FromStr;
use std::time::Duration;

use bytefusion::{Settings, WithBytefusion, functions};
use bytefusion_kernels::bytes::{Patterns, Weights};
use bytefusion_kernels::encoding::{Encoding, Method, Source};
use bytefusion_kernels::sketch::{Measure, Parameters};
use bytefusion_kernels::snappy::Format;
use bytefusion_kernels::{
    Choice, Device, Error, Executor, GpuInfo, Input, Options, Result, Usage, bits, bytes,
    bytes_result_type, encoding, gpus, is_bytes, sketch, snappy,
};
use datafusion::arrow::array::{Array, ArrayRef, BinaryArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::error::ArrowError;
use datafusion::error::Result as SqlResult;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::{Expr, SessionContext, col};

macro_rules! implement {
    ($($kind:ty),* => $($traits:tt)*) => {{
        fn has<T: $($traits)* + Send + Sync>() {}
        $(has::<$kind>();)*
    }};
}

#[test]
fn the_builders_call_the_functions_of_their_names() {
    let b = || col("b");
    macro_rules! named {
        ($arguments:tt: $($name:ident)*) => { $(named!($name $arguments);)* };
        ($name:ident ($($argument:ident),*)) => {
            let call: Expr = functions::$name($($argument()),*);
            let name = stringify!($name).trim_end_matches("_with");
            assert!(call.to_string().starts_with(&format!("{name}(b")), "{call}");
        };
    }
    named!((b):
        byte_histogram byte_length byte_score byte_stats entropy file_type find_signatures
        encoding_confidence encoding_id encoding_name to_utf8 try_to_utf8 utf8_error_offset
        sketch_bytes sketch_cardinality sketch_dna sketch_registers snappy_decode
        snappy_decoded_length snappy_encode snappy_error snappy_format try_snappy_decode
        byte_histogram_agg entropy_agg sketch_bytes_agg sketch_dna_agg sketch_merge_agg
        sketch_values_agg);
    named!((b, b):
        hamming xor_bytes bit_plane byte_find byte_slice entropy_profile find_signatures_with
        encoding_id_with to_utf8_with try_to_utf8_with sketch_ani sketch_compare
        sketch_containment sketch_delta sketch_jaccard sketch_patch snappy_decode_with
        snappy_decoded_length_with snappy_encode_with snappy_error_with try_snappy_decode_with
        sketch_delta_agg);
    named!((b, b, b):
        bit_slice byte_slice_with sketch_ani_with xor_solve_agg sketch_delta_agg_with);
    named!((b, b, b, b):
        sketch_values_agg_with);
    named!((b, b, b, b, b):
        sketch_bytes_with sketch_dna_with sketch_bytes_agg_with sketch_dna_agg_with);
    named!((b, b, b, b, b, b):
        byte_score_with);
}

#[test]
fn a_session_takes_settings_in_each_way() -> SqlResult<()> {
    implement!(Settings => Debug + Clone + Default + Eq + Hash);
    let device: bytefusion::Device = Device::Cpu;
    let settings: Settings = Settings::from_env()?
        .with_device(device)
        .with_gpu_index(0usize)
        .with_device_memory(1u64 << 30)
        .with_skip_unreadable(true)
        .with_max_output_bytes(1u64 << 30)
        .with_device_cache(0u64)
        .with_follow_links(true)
        .with_max_decompressed_bytes(1u64 << 30)
        .with_fusion(false)
        .with_parquet_pages(false)
        .without_readers()
        .without_optimizer_rules();
    let builder: SessionStateBuilder = SessionStateBuilder::new().with_bytefusion(settings.clone());
    let ctx = SessionContext::new_with_state(builder.build());
    let () = bytefusion::register(&ctx, settings)?;
    let () = bytefusion::register_all(&ctx)?;
    assert!(ctx.state().scalar_functions().contains_key("entropy"));
    Ok(())
}

#[test]
fn the_kernels_take_arrays_in_each_way() -> Result<()> {
    type Unary = fn(&mut Executor, &dyn Array) -> Result<ArrayRef>;
    type Binary = fn(&mut Executor, &dyn Array, &dyn Array) -> Result<ArrayRef>;

    let (typed, executor) =
        (BinaryArray::from_iter_values([b"\x01\x00a"]), &mut Executor::default());
    let (array, bit) = (&typed as &dyn Array, Choice::Each(&[Some(1i64)]));
    let sketches: ArrayRef =
        sketch::sketch_rows(executor, array, Parameters::bytes(2, 16, 6, 1i64)?)?;
    let mut results: Vec<ArrayRef> = Vec::new();
    macro_rules! of_any_input {
        ($($function:path $(, $argument:expr)*;)*) => {$(
            results.push($function(executor, &typed $(, $argument)*)?);
            results.push($function(executor, array $(, $argument)*)?);
            results.push($function(executor, Input::from(array) $(, $argument)*)?);
        )*};
    }
    of_any_input! {
        bytes::entropy;
        bytes::byte_histogram;
        bytes::byte_length;
        bytes::byte_stats;
        bytes::byte_score, Weights::default();
        bytes::bit_plane, 1i64;
        bytes::bit_plane, bit;
        bytes::entropy_profile, 1i64;
        bytes::entropy_profile, bit;
        bytes::find_signatures, Patterns::built_in();
        bytes::find_signatures, &Patterns::new(array)?;
        encoding::encoding_id, Method::Auto;
        encoding::encoding_id, Choice::All(Method::Histogram);
        encoding::encoding_confidence;
        encoding::to_utf8, Source::Detected;
        encoding::try_to_utf8, Choice::All(Source::Given(Encoding::from_id(1i64)?));
        sketch::sketch_rows, Parameters::dna(2, 16, 6, 1i64)?;
        snappy::decode, Format::Auto;
        snappy::try_decode, Choice::All(Format::Raw);
        snappy::error, Format::Framed;
        snappy::format;
    }
    let _: [Unary; 4] =
        [bytes::file_type, encoding::utf8_error_offset, sketch::cardinality, sketch::registers];
    let _: [Binary; 6] = [
        bits::hamming,
        bits::xor_bytes,
        bytes::byte_find,
        sketch::compare,
        sketch::delta,
        sketch::patch,
    ];
    let _: fn(i64, i64, i64) -> Result<Parameters> = Parameters::values;
    results.push(bits::bit_slice(executor, array, 0i64, bit)?);
    results.push(bytes::byte_slice(executor, array, bit, 1i64)?);
    results.push(snappy::decoded_length(executor, array, Format::Xerial)?);
    for format in [Format::Hadoop, Format::Iwa, Format::Avro, Format::Blocks] {
        results.push(snappy::encode(executor, array, format)?);
    }
    for measure in [Measure::Jaccard, Measure::Containment, Measure::Ani { min_equal: 1u64 }] {
        results.push(sketch::similarity(executor, &sketches, &sketches, measure)?);
    }
    assert!(results.iter().all(|result| result.len() == 1));
    Ok(())
}

#[test]
fn the_types_of_the_kernels_keep_their_parts() {
    implement!(Device, Format, Method, Source, Options, Usage => Debug + Copy + Default + Eq);
    implement!(Device, Options, Encoding, Measure => Debug + Copy + Eq + Hash);
    implement!(Device, Format, Method, Source, Encoding => FromStr<Err = Error>);
    implement!(Device, Format => Display);
    implement!(Parameters => Debug + Copy + Eq);
    implement!(Weights => Debug + Copy + Default + PartialEq);
    implement!(Choice<i64> => Debug + Copy + From<i64>);
    implement!(Usage => std::ops::AddAssign);
    implement!(Executor => Debug + Default);
    implement!(Patterns => Debug);
    implement!(GpuInfo => Debug + Clone);
    implement!(Error => std::error::Error + From<ArrowError>);

    let Options { device, gpu_index, device_memory, max_output_bytes, .. } = Options::default();
    let _: ([Device; 4], usize, Option<u64>, u64) = (
        [device, Device::Auto, Device::Cpu, Device::Gpu],
        gpu_index,
        device_memory,
        max_output_bytes,
    );
    let executor = Executor::new(Options::default());
    let [usage, _]: [Usage; 2] = [executor.cpu_usage(), executor.gpu_usage()];
    let Usage { rows, input_bytes, bytes_to_device, bytes_from_device, fallbacks, time, .. } =
        usage;
    let _: ([u64; 5], Duration) =
        ([rows, input_bytes, bytes_to_device, bytes_from_device, fallbacks], time);
    let Weights { entropy, printable, control, null, utf8, .. } = Weights::default();
    let _: [f64; 5] = [entropy, printable, control, null, utf8];
    let _: fn() -> Result<Vec<GpuInfo>, Error> = gpus;
    let _: fn(GpuInfo) -> (String, u64, bool, String) =
        |gpu| (gpu.name, gpu.memory_bytes, gpu.available, gpu.detail);
    let _: fn(&DataType) -> bool = is_bytes;
    let _: fn(&DataType) -> DataType = bytes_result_type;
    let _: fn(Input) -> [Input; 2] = |input| [input, input];
    let _: fn(Error) = |error| match error {
        Error::Data { cause, offset, length, head, .. } => {
            let _: (String, usize, usize, Vec<u8>) = (cause, offset, length, head);
        }
        Error::OutputLimit { needed, limit, .. } => drop::<Vec<u64>>(vec![needed, limit]),
        Error::Argument(text)
        | Error::TooLarge(text)
        | Error::Gpu(text)
        | Error::GpuFault(text) => drop::<String>(text),
        Error::Type(found) => drop::<DataType>(found),
        Error::Arrow(cause) => drop::<ArrowError>(cause),
        _ => {}
    };

    let first: Encoding = Encoding::all().next().unwrap();
    let found: (i32, &'static str, Option<&'static str>) =
        (first.id(), first.name(), first.aliases().next());
    assert_eq!(found, (0, "ascii", Some("us-ascii")));
}
