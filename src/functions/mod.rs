//! The SQL functions as [`Expr`]s, for the DataFrame API. A builder whose name ends in `_with`
//! takes the optional arguments too.
//!
//! ```
//! use bytefusion::functions::{entropy, snappy_decode};
//! use datafusion::prelude::{col, lit};
//!
//! let looks_encrypted = entropy(snappy_decode(col("payload"))).gt(lit(7.9));
//! ```

mod adapter;
mod bits;
mod bytes;
mod clusters;
mod compression;
mod encoding;
mod files;
mod first_not_null;
mod function;
mod members;
mod sketch;
mod snappy;

use bytefusion_kernels::search::{Metric, Report};
use datafusion::logical_expr::{AggregateUDF, Expr, ScalarUDF, WindowUDF};
use datafusion::physical_expr::ScalarFunctionExpr;

use adapter::{Bindable, Scalar};
pub(crate) use adapter::{Size, Window, WindowCall};
pub(crate) use bits::HAMMING;
pub(crate) use first_not_null::taking_any_bytes;
pub(crate) use function::Function;
pub(crate) use sketch::compares_sketches;

pub(crate) fn scalars() -> impl Iterator<Item = ScalarUDF> {
    let definitions = scalar_definitions();
    #[cfg(feature = "archives")]
    let definitions = definitions.chain(archive_definitions());
    definitions.map(Scalar::udf)
}

pub(crate) fn aggregates() -> impl Iterator<Item = AggregateUDF> {
    aggregate_definitions().map(|aggregate| aggregate.bound(None))
}

pub(crate) fn windows() -> impl Iterator<Item = WindowUDF> {
    window_definitions().map(Window::udf)
}

/// The name of the function in `call` and what it gives, if a search counts that for its matches.
pub(crate) fn report_of(call: &ScalarFunctionExpr) -> Option<(&'static str, Report)> {
    let others = [
        (&HAMMING, Report::Metric(Metric::Hamming)),
        (&sketch::SKETCH_COMPARE, Report::Comparison { is_swapped: false }),
    ];
    let other = others.into_iter().find(|(function, _)| function.is(call.fun()));
    let measure = || {
        sketch::measure_of(call)
            .map(|(name, measure)| (name, Report::Metric(Metric::Sketch(measure))))
    };
    other.map(|(function, report)| (function.definition.name, report)).or_else(measure)
}

pub(crate) fn takes_constant(function: &ScalarUDF, index: usize) -> bool {
    let parameter = Scalar::of(function).and_then(|scalar| scalar.definition.parameters.get(index));
    parameter.is_some_and(|parameter| parameter.takes.is_constant())
}

/// Defines the list of functions to register, and the builders of each.
macro_rules! functions {
    (fn $list:ident() -> $kind:ty {
        $($definition:path => $($builder:ident($($argument:ident),*))and+;)*
    }) => {
        pub(crate) fn $list() -> impl Iterator<Item = &'static $kind> {
            [$(&$definition as &$kind),*].into_iter()
        }

        $($(
            #[doc = concat!(
                "`", stringify!($builder($($argument),*)), "`, as `docs/functions.md` describes it."
            )]
            pub fn $builder($($argument: Expr),*) -> Expr {
                $definition.udf().call(vec![$($argument),*])
            }
        )+)*
    };
}

functions! {
    fn scalar_definitions() -> Scalar {
        bits::BIT_SLICE => bit_slice(b, pos, bits);
        bits::HAMMING => hamming(a, b);
        bits::XOR_BYTES => xor_bytes(a, b);
        bytes::BIT_PLANE => bit_plane(b, bit);
        bytes::BYTE_FIND => byte_find(b, needle) and byte_find_with(b, needle, from);
        bytes::BYTE_HISTOGRAM => byte_histogram(b);
        bytes::BYTE_LENGTH => byte_length(b);
        bytes::BYTE_SCORE => byte_score(b)
            and byte_score_with(b, w_entropy, w_printable, w_control, w_null, w_utf8);
        bytes::BYTE_SLICE => byte_slice(b, pos) and byte_slice_with(b, pos, count);
        bytes::BYTE_STATS => byte_stats(b);
        bytes::ENTROPY => entropy(b);
        bytes::ENTROPY_PROFILE => entropy_profile(b, window);
        bytes::FILE_TYPE => file_type(b) and file_type_with(b, method);
        bytes::FIND_SIGNATURES => find_signatures(b) and find_signatures_with(b, patterns);
        compression::COMPRESS => compress(b, format) and compress_with(b, format, level);
        compression::COMPRESSION_FORMAT => compression_format(b);
        compression::DECOMPRESS => decompress(b) and decompress_with(b, format, dictionary);
        compression::DECOMPRESS_ERROR => decompress_error(b)
            and decompress_error_with(b, format, dictionary);
        compression::TRY_DECOMPRESS => try_decompress(b)
            and try_decompress_with(b, format, dictionary);
        encoding::ENCODING_CONFIDENCE => encoding_confidence(b);
        encoding::ENCODING_ID => encoding_id(b) and encoding_id_with(b, method);
        encoding::ENCODING_NAME => encoding_name(b);
        encoding::TO_UTF8 => to_utf8(b) and to_utf8_with(b, encoding);
        encoding::TRY_TO_UTF8 => try_to_utf8(b) and try_to_utf8_with(b, encoding);
        encoding::UTF8_ERROR_OFFSET => utf8_error_offset(b);
        files::FIND_FILES => find_files(b);
        files::FIND_STRINGS => find_strings(b) and find_strings_with(b, min_length, encoding);
        sketch::SKETCH_ANI => sketch_ani(a, b) and sketch_ani_with(a, b, min_equal);
        sketch::SKETCH_BYTES => sketch_bytes(b)
            and sketch_bytes_with(b, k, buckets, exponent_bits, seed);
        sketch::SKETCH_CARDINALITY => sketch_cardinality(s);
        sketch::SKETCH_COMPARE => sketch_compare(a, b);
        sketch::SKETCH_CONTAINMENT => sketch_containment(a, b);
        sketch::SKETCH_DELTA => sketch_delta(base, child);
        sketch::SKETCH_DNA => sketch_dna(seq)
            and sketch_dna_with(seq, k, buckets, exponent_bits, seed);
        sketch::SKETCH_JACCARD => sketch_jaccard(a, b);
        sketch::SKETCH_PATCH => sketch_patch(base, patch);
        sketch::SKETCH_REGISTERS => sketch_registers(s);
        sketch::SKETCH_TEXT => sketch_text(text)
            and sketch_text_with(text, words, buckets, exponent_bits, seed);
        snappy::SNAPPY_DECODE => snappy_decode(b) and snappy_decode_with(b, format);
        snappy::SNAPPY_DECODED_LENGTH => snappy_decoded_length(b)
            and snappy_decoded_length_with(b, format);
        snappy::SNAPPY_ENCODE => snappy_encode(b) and snappy_encode_with(b, format);
        snappy::SNAPPY_ERROR => snappy_error(b) and snappy_error_with(b, format);
        snappy::SNAPPY_FORMAT => snappy_format(b);
        snappy::TRY_SNAPPY_DECODE => try_snappy_decode(b) and try_snappy_decode_with(b, format);
    }
}

#[cfg(feature = "archives")]
functions! {
    fn archive_definitions() -> Scalar {
        files::ARCHIVE_MEMBERS => archive_members(b);
        files::TRY_ARCHIVE_MEMBERS => try_archive_members(b);
    }
}

functions! {
    fn aggregate_definitions() -> dyn Bindable {
        bits::XOR_SOLVE_AGG => xor_solve_agg(id, b, k);
        bytes::BYTE_HISTOGRAM_AGG => byte_histogram_agg(b);
        bytes::ENTROPY_AGG => entropy_agg(b);
        sketch::SKETCH_BYTES_AGG => sketch_bytes_agg(b)
            and sketch_bytes_agg_with(b, k, buckets, exponent_bits, seed);
        sketch::SKETCH_DELTA_AGG => sketch_delta_agg(id, s)
            and sketch_delta_agg_with(id, s, change_limit);
        sketch::SKETCH_DNA_AGG => sketch_dna_agg(seq)
            and sketch_dna_agg_with(seq, k, buckets, exponent_bits, seed);
        sketch::SKETCH_MERGE_AGG => sketch_merge_agg(s);
        sketch::SKETCH_READS_AGG => sketch_reads_agg(seq)
            and sketch_reads_agg_with(seq, min_count, k, buckets, exponent_bits, seed);
        sketch::SKETCH_TEXT_AGG => sketch_text_agg(text)
            and sketch_text_agg_with(text, words, buckets, exponent_bits, seed);
        sketch::SKETCH_VALUES_AGG => sketch_values_agg(v)
            and sketch_values_agg_with(v, buckets, exponent_bits, seed);
    }
}

functions! {
    fn window_definitions() -> Window {
        clusters::CLUSTER_ANI => cluster_ani(s, least) and cluster_ani_with(s, least, linkage);
        clusters::CLUSTER_HAMMING => cluster_hamming(b, most)
            and cluster_hamming_with(b, most, linkage);
        clusters::CLUSTER_JACCARD => cluster_jaccard(s, least)
            and cluster_jaccard_with(s, least, linkage);
    }
}
