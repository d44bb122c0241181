//! The bytes in which bytefusion's parts of a plan travel. All else is left to Ballista's codecs.
//! Nothing stores these, and all processes of a cluster must be of one release.

mod logical;
mod physical;

use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use prost::Message;

pub use logical::LogicalCodec;
pub use physical::PhysicalCodec;

fn decoded<M: Message + Default>(bytes: &[u8]) -> Result<M> {
    M::decode(bytes).map_err(|error| internal_datafusion_err!("cannot decode a plan: {error}"))
}
