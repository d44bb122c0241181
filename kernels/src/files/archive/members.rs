//! The members of archives that are values.

use std::io::Cursor;

use arrow_array::ArrayRef;
use arrow_buffer::NullBuffer;

use super::{Content, Member, Stop, read};
use crate::column::{Operand, bytes_array, list_array, structs, text_array};
use crate::{Error, Executor, Input, Options, Result, bytes_result_type};

/// An offset and a view.
const ITEM_BYTES: u64 = 20;

/// Each value's regular files, as a List of structs of `member` and `content`, or NULL if it is no
/// archive. One that cannot be read fails the call if `is_strict`, and else gives NULL too.
pub fn archive_members(executor: &mut Executor, input: Input, is_strict: bool) -> Result<ArrayRef> {
    let (operand, options) = (Operand::new(input.array()?)?, executor.options());
    let (values, rows) = (&operand.values, 0..operand.values.len());
    let mut all = Members { options, names: Vec::new(), ends: vec![0], data: Vec::new(), bytes: 0 };
    let lists = executor.without_kernel(rows.len(), values.bytes(rows.clone()), || {
        values.iter(rows).map(|value| all.add(value, is_strict)).collect::<Result<Vec<_>>>()
    })?;
    options.check_output(operand.total(|value| lists[value].map_or(0, |(_, bytes)| bytes)))?;
    let content = bytes_array(&bytes_result_type(input.data_type()), all.data, &all.ends, None)?;
    let items = structs([("member", text_array(&all.names)?), ("content", content)])?;
    let (counts, nulls) = (
        lists.iter().map(|list| list.map_or(0, |(count, _)| count)),
        lists.iter().map(Option::is_some),
    );
    operand.expand(list_array(items, counts, Some(NullBuffer::from_iter(nulls)))?)
}

struct Members {
    options: Options,
    names: Vec<Option<String>>,
    ends: Vec<u64>,
    data: Vec<u8>,
    /// Of the result so far.
    bytes: u64,
}

impl Members {
    /// How many members the value has and how many bytes they add, if it is a whole archive.
    fn add(&mut self, value: &[u8], is_strict: bool) -> Result<Option<(usize, u64)>> {
        let (first, start) = (self.names.len(), self.data.len());
        let (mut bytes, mut within_limits) = (0, Ok(()));
        let outcome = read(Cursor::new(value), &mut |member: &Member, content: Content| {
            // Names count too, or a bomb could be made of empty members.
            bytes += ITEM_BYTES + member.name.len() as u64;
            let Some(room) = self.options.max_decompressed_bytes.checked_sub(bytes) else {
                return Err(Stop::Unreadable("it gives more than max_decompressed_bytes".into()));
            };
            if member.size <= room {
                bytes += member.size;
                within_limits = self.options.check_output(self.bytes + bytes);
            }
            within_limits.as_ref().map_err(|_| Stop::Abandoned)?;
            content.append_to(&mut self.data, room)?;
            self.names.push(Some(member.name.clone()));
            self.ends.push(self.data.len() as u64);
            Ok(())
        });
        within_limits?;
        match outcome {
            Ok(()) => {
                self.bytes += bytes;
                Ok(Some((self.names.len() - first, bytes)))
            }
            Err(Stop::Unreadable(cause)) if is_strict => Err(Error::data(value, 0, cause)),
            Err(_) => {
                self.names.truncate(first);
                self.ends.truncate(first + 1);
                self.data.truncate(start);
                Ok(None)
            }
        }
    }
}
