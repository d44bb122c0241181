//! What fusion knows about particular functions.

use std::fmt;
use std::hash::{Hash, Hasher};

use bytefusion_kernels::fusion::{Forecast, SharedColumn, bit_plane_shared, snappy_decode_shared};
use bytefusion_kernels::{Executor, Result};
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};

use crate::functions::adapter::{Arguments, Constants, Definition, Partial, Runs, Scalar, Takes};
use crate::functions::bytes::{self, HISTOGRAM_BYTES};
use crate::functions::{encoding, sketch, snappy};

/// With constants for their other arguments, these take any bytes and give a few for each row.
static SMALL: [&Scalar; 9] = [
    &bytes::BYTE_LENGTH,
    &bytes::BYTE_SCORE,
    &bytes::BYTE_STATS,
    &bytes::ENTROPY,
    &bytes::FILE_TYPE,
    &encoding::ENCODING_CONFIDENCE,
    &encoding::ENCODING_ID,
    &encoding::ENCODING_NAME,
    &encoding::UTF8_ERROR_OFFSET,
];

/// An aggregate that can be fused.
pub(crate) struct Fusible {
    pub(super) partial: &'static dyn Partial,
    state_bytes: fn(&Constants) -> Result<usize>,
}

/// Both take their buckets third.
fn sketch_bytes(constants: &Constants) -> Result<usize> {
    Ok(constants.integer(2)? as usize * size_of::<u16>())
}

static AGGREGATES: [Fusible; 4] = [
    Fusible { partial: &bytes::BYTE_HISTOGRAM_AGG, state_bytes: |_| Ok(HISTOGRAM_BYTES) },
    Fusible { partial: &bytes::ENTROPY_AGG, state_bytes: |_| Ok(HISTOGRAM_BYTES) },
    Fusible { partial: &sketch::SKETCH_BYTES_AGG, state_bytes: sketch_bytes },
    Fusible { partial: &sketch::SKETCH_DNA_AGG, state_bytes: sketch_bytes },
];

/// A function whose bytes can stay on the GPU for the next.
struct Producer {
    function: &'static Scalar,
    run: for<'a> fn(&mut Executor, &Arguments<'a>) -> Result<SharedColumn<'a>>,
    /// For one whose result may outgrow its input.
    forecast: Option<fn(&mut Forecast, &Arguments) -> Result<()>>,
}

static PRODUCERS: [Producer; 3] = [
    Producer {
        function: &bytes::BIT_PLANE,
        run: |executor, arguments| {
            bit_plane_shared(executor, arguments.input(), (&arguments.integers(1)?).into())
        },
        forecast: None,
    },
    Producer {
        function: &snappy::SNAPPY_DECODE,
        run: |executor, arguments| {
            snappy_decode_shared(executor, arguments.input(), (&arguments.names(1)?).into(), true)
        },
        forecast: Some(forecast_decoding),
    },
    Producer {
        function: &snappy::TRY_SNAPPY_DECODE,
        run: |executor, arguments| {
            snappy_decode_shared(executor, arguments.input(), (&arguments.names(1)?).into(), false)
        },
        forecast: Some(forecast_decoding),
    },
];

fn forecast_decoding(forecast: &mut Forecast, arguments: &Arguments) -> Result<()> {
    forecast.add_snappy(arguments.input(), (&arguments.names(1)?).into())
}

pub(super) fn aggregate(function: &AggregateUDF) -> Option<&'static Fusible> {
    AGGREGATES.iter().find(|aggregate| aggregate.partial.is(function))
}

/// Whether it is one of those that can be fused.
pub(crate) fn is_fusible_aggregate(function: &AggregateUDF) -> bool {
    aggregate(function).is_some()
}

/// Whether it is one of ours, and gives a small result for any bytes and constants.
pub(crate) fn is_small(function: &ScalarUDF) -> bool {
    Scalar::of(function).is_some_and(|scalar| Function::Scalar(scalar).is_small())
}

/// Whether it is one of ours, and gives no more bytes than it gets, for any bytes and constants.
pub(crate) fn only_shrinks(function: &ScalarUDF) -> bool {
    bytes::BIT_PLANE.is(function) || bytes::BYTE_SLICE.is(function)
}

#[derive(Clone, Copy)]
pub(crate) enum Function {
    Scalar(&'static Scalar),
    Partial { aggregate: &'static Fusible, first_key: usize },
}

impl Function {
    pub(super) fn definition(self) -> &'static Definition {
        match self {
            Self::Scalar(scalar) => scalar.as_ref(),
            Self::Partial { aggregate, .. } => aggregate.partial.as_ref(),
        }
    }

    pub fn name(self) -> &'static str {
        self.definition().name
    }

    fn is(self, scalar: &Scalar) -> bool {
        self.name() == scalar.definition.name
    }

    pub(super) fn is_small(self) -> bool {
        SMALL.iter().any(|small| self.is(small))
    }

    /// Whether its kernel reads the subject and no other column, so that an upload can be shared.
    pub fn shares_uploads(self) -> bool {
        let Definition { runs, parameters, .. } = self.definition();
        matches!(runs, Runs::OnEitherDevice)
            && !parameters[1..].iter().any(|parameter| matches!(parameter.takes, Takes::Bytes))
    }

    /// Whether it is free once another function has counted the bytes.
    pub(super) fn goes_last(self) -> bool {
        self.is(&bytes::ENTROPY)
    }

    fn producer(self) -> Option<&'static Producer> {
        PRODUCERS.iter().find(|producer| self.is(producer.function))
    }

    /// Whether it leaves more bytes on the GPU than it reads.
    #[cfg(feature = "parquet")]
    pub(super) fn may_grow(self) -> bool {
        self.producer().is_some_and(|producer| producer.forecast.is_some())
    }

    pub(super) fn forecast(self, forecast: &mut Forecast, arguments: &Arguments) -> Result<()> {
        self.producer()
            .and_then(|producer| producer.forecast)
            .map_or(Ok(()), |add| add(forecast, arguments))
    }

    pub(super) fn run<'a>(
        self,
        executor: &mut Executor,
        arguments: &Arguments<'a>,
    ) -> Result<SharedColumn<'a>> {
        match (self, self.producer()) {
            (_, Some(producer)) => (producer.run)(executor, arguments),
            (Self::Scalar(scalar), _) => (scalar.run)(executor, arguments).map(Into::into),
            (Self::Partial { aggregate, first_key }, _) => aggregate
                .partial
                .run(executor, arguments, first_key, aggregate.state_bytes)
                .map(Into::into),
        }
    }

    fn identity(self) -> (&'static str, Option<usize>) {
        match self {
            Self::Scalar(_) => (self.name(), None),
            Self::Partial { first_key, .. } => (self.name(), Some(first_key)),
        }
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}
