use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use bytefusion_kernels::{self as kernels, Executor, is_bytes};
use datafusion::arrow::array::{Array, ArrayRef, NullArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::common::{ScalarValue, plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, DocSection, Documentation, Signature, TypeSignature, Volatility,
};
use datafusion::physical_expr::PhysicalExpr;

use super::arguments::Constants;

/// The result's type, for argument types that have been checked. An error here, about a constant,
/// is a planning error.
pub(crate) type Plan = fn(&[DataType], &Constants) -> kernels::Result<DataType>;

/// For a [`Plan`]: has a kernel check its constants and give its type, by running it on no rows.
pub(crate) fn type_without_rows(
    kernel: impl FnOnce(&mut Executor, &dyn Array) -> kernels::Result<ArrayRef>,
) -> kernels::Result<DataType> {
    Ok(kernel(&mut Executor::default(), &NullArray::new(0))?.data_type().clone())
}

pub(super) fn types_of(fields: &[FieldRef]) -> Vec<DataType> {
    fields.iter().map(|field| field.data_type().clone()).collect()
}

/// What a user can know about a function. `SHOW FUNCTIONS` and `docs/functions.md` come from it.
pub(crate) struct Definition {
    pub name: &'static str,
    pub family: &'static str,
    pub description: &'static str,
    pub parameters: &'static [Parameter],
    pub runs: Runs,
    /// A query, which the manual shows with its result.
    pub example: &'static str,
}

pub(crate) enum Runs {
    OnEitherDevice,
    OnCpu,
}

pub(crate) struct Parameter {
    pub name: &'static str,
    pub takes: Takes,
    pub description: &'static str,
}

impl Parameter {
    pub const VALUE: Self = Self { name: "b", takes: Takes::Bytes, description: "Binary or text." };

    pub const fn bytes(name: &'static str, description: &'static str) -> Self {
        Self { name, takes: Takes::Bytes, description }
    }

    pub const fn integer(name: &'static str, description: &'static str) -> Self {
        Self { name, takes: Takes::Integer { optional: false }, description }
    }
}

/// What an argument may be. Every kind takes NULL. One with a default may be left out, and one that
/// is not called constant may differ per row.
#[derive(Clone, Copy)]
pub(crate) enum Takes {
    Bytes,
    BytesOrInteger,
    /// Text passes, for the function to refuse with a hint.
    BinaryOrInteger,
    Integer {
        optional: bool,
    },
    Name {
        default: &'static str,
    },
    RequiredName,
    NameOrInteger {
        default: &'static str,
    },
    ConstantInteger {
        default: Option<i64>,
    },
    ConstantNumber {
        default: Option<f64>,
    },
    ConstantName {
        default: &'static str,
    },
    /// These two may be left out, and the function then says what stands in.
    ConstantBytes,
    OptionalConstantInteger,
    /// A list of byte strings, which may be left out.
    ConstantList,
}

impl Takes {
    pub fn is_constant(self) -> bool {
        matches!(
            self,
            Self::ConstantInteger { .. }
                | Self::ConstantNumber { .. }
                | Self::ConstantName { .. }
                | Self::ConstantList
                | Self::ConstantBytes
                | Self::OptionalConstantInteger
        )
    }

    fn is_optional(self) -> bool {
        matches!(
            self,
            Self::Integer { optional: true }
                | Self::ConstantList
                | Self::ConstantBytes
                | Self::OptionalConstantInteger
        ) || self.default_as_sql().is_some()
    }

    fn accepts(self, data_type: &DataType) -> bool {
        if let DataType::Dictionary(_, values) = data_type {
            return self.accepts(values);
        }
        data_type.is_null()
            || match self {
                Self::Bytes | Self::ConstantBytes => is_bytes(data_type),
                Self::BytesOrInteger | Self::BinaryOrInteger => {
                    is_bytes(data_type) || data_type.is_integer()
                }
                Self::Name { .. } | Self::ConstantName { .. } | Self::RequiredName => {
                    data_type.is_string()
                }
                Self::NameOrInteger { .. } => data_type.is_string() || data_type.is_integer(),
                Self::Integer { .. }
                | Self::ConstantInteger { .. }
                | Self::OptionalConstantInteger => data_type.is_integer(),
                Self::ConstantNumber { .. } => data_type.is_numeric(),
                Self::ConstantList => matches!(
                    data_type,
                    DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _)
                        if is_bytes(item.data_type())
                ),
            }
    }

    /// In words, and as the type that `SHOW FUNCTIONS` lists.
    fn expected(self) -> (&'static str, DataType) {
        match self {
            Self::Bytes | Self::ConstantBytes => ("binary or text", DataType::Binary),
            Self::BytesOrInteger => ("binary, text or an integer", DataType::Binary),
            Self::BinaryOrInteger => ("binary or an integer", DataType::Binary),
            Self::Name { .. } | Self::ConstantName { .. } | Self::RequiredName => {
                ("text", DataType::Utf8)
            }
            Self::NameOrInteger { .. } => ("text or an integer", DataType::Utf8),
            Self::Integer { .. } | Self::ConstantInteger { .. } | Self::OptionalConstantInteger => {
                ("an integer", DataType::Int64)
            }
            Self::ConstantNumber { .. } => ("a number", DataType::Float64),
            Self::ConstantList => {
                ("a list of binary or text", DataType::new_list(DataType::Binary, true))
            }
        }
    }

    fn default_as_sql(self) -> Option<String> {
        match self {
            Self::Bytes | Self::BytesOrInteger | Self::BinaryOrInteger => None,
            Self::Integer { .. } | Self::ConstantList | Self::RequiredName => None,
            Self::ConstantBytes | Self::OptionalConstantInteger => None,
            Self::Name { default }
            | Self::ConstantName { default }
            | Self::NameOrInteger { default } => Some(format!("'{default}'")),
            Self::ConstantInteger { default } => default.map(|default| default.to_string()),
            Self::ConstantNumber { default } => default.map(|default| default.to_string()),
        }
    }
}

impl Definition {
    fn required(&self) -> usize {
        self.parameters.iter().take_while(|parameter| !parameter.takes.is_optional()).count()
    }

    fn syntax(&self) -> String {
        let names: Vec<_> = self.parameters.iter().map(|parameter| parameter.name).collect();
        let (required, optional) = names.split_at(self.required());
        match optional {
            [] => format!("{}({})", self.name, required.join(", ")),
            _ => format!("{}({} [, {}])", self.name, required.join(", "), optional.join(", ")),
        }
    }

    /// `Exact` is there because `SHOW FUNCTIONS` lists nothing else. The other forms let every call
    /// through without a cast, for [`Self::check_types`] to judge.
    fn signature(&self) -> Signature {
        let listed = (self.required()..=self.parameters.len()).map(|count| {
            let types =
                self.parameters[..count].iter().map(|parameter| parameter.takes.expected().1);
            TypeSignature::Exact(types.collect())
        });
        let forms = listed.chain([TypeSignature::VariadicAny, TypeSignature::Nullary]);
        let mut signature = Signature::one_of(forms.collect(), Volatility::Immutable);
        let names = self.parameters.iter().map(|parameter| parameter.name.to_owned());
        signature.parameter_names = Some(names.collect());
        signature
    }

    /// Checks a call, of which `values` are the constants known so far.
    pub(super) fn result_type(
        &'static self,
        plan: Plan,
        types: &[DataType],
        values: Vec<Option<&ScalarValue>>,
    ) -> Result<DataType> {
        self.check_types(types)?;
        plan(types, &Constants { definition: self, values })
            .map_err(|error| plan_datafusion_err!("{}: {error}", self.name))
    }

    /// The value of each argument that has to be a constant.
    pub(super) fn constants_of(
        &self,
        arguments: &[Arc<dyn PhysicalExpr>],
    ) -> Result<Vec<Option<ScalarValue>>> {
        let no_rows = RecordBatch::new_empty(Arc::new(Schema::empty()));
        let constant = |(parameter, argument): (&Parameter, &Arc<dyn PhysicalExpr>)| {
            if !parameter.takes.is_constant() {
                return Ok(None);
            }
            match argument.evaluate(&no_rows) {
                Ok(ColumnarValue::Scalar(value)) => Ok(Some(value)),
                _ => plan_err!("{}: {} must be a constant", self.name, parameter.name),
            }
        };
        self.parameters.iter().zip(arguments).map(constant).collect()
    }

    fn check_types(&self, types: &[DataType]) -> Result<()> {
        if !(self.required()..=self.parameters.len()).contains(&types.len()) {
            return plan_err!("wrong number of arguments for {}: {}", self.syntax(), types.len());
        }
        for (Parameter { name, takes, .. }, data_type) in self.parameters.iter().zip(types) {
            if !takes.accepts(data_type) {
                let (expected, _) = takes.expected();
                return plan_err!("{}: {name} must be {expected}, not {data_type}", self.name);
            }
        }
        Ok(())
    }

    fn documentation(&self) -> Documentation {
        let section = DocSection { include: true, label: self.family, description: None };
        let runs = match self.runs {
            Runs::OnEitherDevice => "Has a GPU kernel.",
            Runs::OnCpu => "Always runs on the CPU.",
        };
        let description = format!("{} {runs}", self.description);
        let mut builder = Documentation::builder(section, description, self.syntax())
            .with_sql_example(format!("```sql\n{}\n```", self.example));
        for Parameter { name, takes, description } in self.parameters {
            let default = takes.default_as_sql().map(|value| format!(" The default is `{value}`."));
            builder = builder
                .with_argument(*name, format!("{description}{}", default.unwrap_or_default()));
        }
        builder.build()
    }
}

/// A function with what DataFusion wants to borrow from it. Its name is its identity.
pub(super) struct Declared<F: 'static> {
    pub function: &'static F,
    pub signature: Signature,
    pub documentation: Documentation,
}

impl<F: AsRef<Definition>> Declared<F> {
    pub fn new(function: &'static F) -> Self {
        let definition = function.as_ref();
        Self {
            function,
            signature: definition.signature(),
            documentation: definition.documentation(),
        }
    }

    pub fn definition(&self) -> &'static Definition {
        self.function.as_ref()
    }
}

impl<F: AsRef<Definition>> fmt::Debug for Declared<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.definition().name)
    }
}

impl<F: AsRef<Definition>> PartialEq for Declared<F> {
    fn eq(&self, other: &Self) -> bool {
        self.definition().name == other.definition().name
    }
}

impl<F: AsRef<Definition>> Eq for Declared<F> {}

impl<F: AsRef<Definition>> Hash for Declared<F> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.definition().name.hash(state);
    }
}
