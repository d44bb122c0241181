use std::hash::{Hash, Hasher};
use std::sync::Arc;

use bytefusion::hosting;
use datafusion::arrow::array::{Array, new_empty_array};
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::common::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

use super::guarded;

#[derive(Debug)]
pub(super) struct Exported {
    pub function: ScalarUDF,
    pub options: Arc<ConfigOptions>,
}

impl ScalarUDFImpl for Exported {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn signature(&self) -> &Signature {
        self.function.signature()
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        guarded(|| self.function.return_type(types))
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        guarded(|| self.function.return_field_from_args(call))
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        guarded(|| {
            let rows = call.number_rows;
            if rows == 0 {
                return Ok(ColumnarValue::Array(new_empty_array(call.return_type())));
            }
            // A constant arrives repeated for each row.
            for (index, argument) in call.args.iter_mut().enumerate() {
                if let ColumnarValue::Array(array) = argument
                    && hosting::takes_constant(&self.function, index)
                    && array.slice(1, rows - 1).to_data() == array.slice(0, rows - 1).to_data()
                {
                    *argument = ColumnarValue::Scalar(ScalarValue::try_from_array(array, 0)?);
                }
            }
            call.config_options = Arc::clone(&self.options);
            self.function.invoke_with_args(call)
        })
    }
}

impl PartialEq for Exported {
    fn eq(&self, other: &Self) -> bool {
        self.function == other.function && Arc::ptr_eq(&self.options, &other.options)
    }
}

impl Eq for Exported {}

impl Hash for Exported {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.function.hash(state);
    }
}
