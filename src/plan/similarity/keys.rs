//! The equalities and the order between a join's sides. With the held rows sorted by them, each row of
//! the other side can match only a range.

use std::collections::HashMap;
use std::ops::Range;

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::utils::normalize_float_zero;
use datafusion::common::{JoinSide, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column};
use datafusion::physical_plan::joins::utils::JoinFilter;

use super::Plan;
use super::sides::{Expr, Sides};

#[derive(Debug)]
struct Key {
    values: Sides<Expr>,
    data_type: DataType,
    is_left_lower: bool,
}

#[derive(Debug, Default)]
pub(super) struct Keys {
    equal: Vec<Key>,
    nulls_are_equal: bool,
    /// They are compared one after another. The ranges may be too wide, as for NULL, so the condition
    /// that they come from is tested all the same.
    order: Vec<Key>,
    is_strict: bool,
}

/// The type of both, if Arrow's row format compares it as SQL does.
fn shared_type([a, b]: [(&Expr, &Schema); 2]) -> Option<DataType> {
    let [a, b] = [a, b].map(|(value, schema)| value.data_type(schema).ok());
    let data_type = a.filter(|a| b.as_ref() == Some(a))?;
    let is_plain = match &data_type {
        DataType::Dictionary(_, values) => !values.is_nested() && !values.is_floating(),
        other => !other.is_nested() && !matches!(other, DataType::RunEndEncoded(..)),
    };
    is_plain.then_some(data_type)
}

impl Keys {
    pub fn of(on: &[(Expr, Expr)], nulls: NullEquality, inputs: &Sides<Plan>) -> Option<Self> {
        let key = |(left, right): &(Expr, Expr)| {
            let data_type =
                shared_type([(left, &inputs.left.schema()), (right, &inputs.right.schema())])?;
            Some(Key {
                values: Sides { left: left.clone(), right: right.clone() },
                data_type,
                is_left_lower: true,
            })
        };
        let equal = on.iter().map(key).collect::<Option<_>>()?;
        let nulls_are_equal = nulls == NullEquality::NullEqualsNull;
        Some(Self { equal, nulls_are_equal, ..Self::default() })
    }

    /// Takes the first order among the conjuncts.
    pub fn with_order(self, conjuncts: &[&Expr], filter: &JoinFilter) -> Self {
        let found = conjuncts.iter().find_map(|conjunct| order_of(conjunct, filter));
        let (order, is_strict) = found.unwrap_or_default();
        Self { order, is_strict, ..self }
    }

    pub fn equalities(&self) -> impl ExactSizeIterator<Item = &Sides<Expr>> {
        self.equal.iter().map(|key| &key.values)
    }

    pub fn expressions(&self, side: JoinSide) -> impl Iterator<Item = &Expr> {
        self.equal.iter().chain(&self.order).map(move |key| &key.values[side])
    }

    /// Which rows can match at all, given the columns of [`Self::expressions`].
    pub fn nulls<'a>(&self, columns: &'a [ArrayRef]) -> &'a [ArrayRef] {
        &columns[..if self.nulls_are_equal { 0 } else { self.equal.len() }]
    }
}

/// Reads `a.x < b.x`, and `a.x < b.x OR a.x = b.x AND ...`. Also says whether a tie fails.
fn order_of(condition: &Expr, filter: &JoinFilter) -> Option<(Vec<Key>, bool)> {
    let binary = condition.downcast_ref::<BinaryExpr>()?;
    let columns = |binary: &BinaryExpr| {
        let (first, second) = (binary.left(), binary.right());
        first.downcast_ref::<Column>().and(second.downcast_ref::<Column>())?;
        Sides::of(first, second, filter.column_indices())
    };
    let (is_lower, is_strict) = match binary.op() {
        Operator::Lt => (true, true),
        Operator::LtEq => (true, false),
        Operator::Gt => (false, true),
        Operator::GtEq => (false, false),
        Operator::Or => {
            let (mut keys, true) = order_of(binary.left(), filter)? else { return None };
            let ([key], tie) = (&keys[..], binary.right().downcast_ref::<BinaryExpr>()?) else {
                return None;
            };
            let equality = tie.left().downcast_ref::<BinaryExpr>()?;
            let is_tie = *tie.op() == Operator::And && *equality.op() == Operator::Eq;
            (is_tie && columns(equality)?.0.are(&key.values)).then_some(())?;
            let (others, is_strict) = order_of(tie.right(), filter).unwrap_or_default();
            keys.extend(others);
            return Some((keys, is_strict));
        }
        _ => return None,
    };
    let (values, is_swapped) = columns(binary)?;
    let data_type =
        shared_type([binary.left(), binary.right()].map(|value| (value, &**filter.schema())))?;
    Some((vec![Key { values, data_type, is_left_lower: is_lower != is_swapped }], is_strict))
}

/// Some keys as bytes, in whose order a held row comes before the rows that it may match.
struct Encoder(Option<RowConverter>);

impl Encoder {
    fn new(keys: &[Key], held: JoinSide) -> Result<Self> {
        let field = |key: &Key| {
            let descending = key.is_left_lower != (held == JoinSide::Left);
            SortField::new_with_options(
                key.data_type.clone(),
                SortOptions { descending, nulls_first: false },
            )
        };
        Ok(Self(
            (!keys.is_empty())
                .then(|| RowConverter::new(keys.iter().map(field).collect()))
                .transpose()?,
        ))
    }

    /// The rows of all these lists of columns in turn.
    fn encode<'a>(&self, lists: impl Iterator<Item = &'a [ArrayRef]>) -> Result<Option<Rows>> {
        let Some(converter) = &self.0 else { return Ok(None) };
        let mut rows = converter.empty_rows(0, 0);
        for columns in lists {
            converter
                .append(&mut rows, &Vec::from_iter(columns.iter().map(normalize_float_zero)))?;
        }
        Ok(Some(rows))
    }
}

/// Most comparisons need no more of a row, which is far from the cache.
type Prefix = [u64; 2];

fn prefix(bytes: &[u8]) -> Prefix {
    let (mut first, length) = ([0; 16], bytes.len().min(16));
    first[..length].copy_from_slice(&bytes[..length]);
    let number = u128::from_be_bytes(first);
    [(number >> 64) as u64, number as u64]
}

/// The keys of the held rows, sorted.
pub(super) struct Directory {
    encoders: [Encoder; 2],
    equalities: usize,
    is_strict: bool,
    /// The number of each set of equal keys, and where each starts. Without equalities there is one.
    groups: HashMap<Box<[u8]>, u32>,
    group_starts: Vec<u32>,
    /// The order's keys of all rows, and for each place its row's prefix and number.
    order: Option<(Rows, Vec<(Prefix, u32)>)>,
}

impl Directory {
    /// Sorts `rows`, which count through all `batches` of the keys' columns.
    pub fn new(
        keys: &Keys,
        held: JoinSide,
        batches: &[&[ArrayRef]],
        rows: &mut Vec<u32>,
    ) -> Result<Self> {
        let (encoders, equalities) = (
            [Encoder::new(&keys.equal, held)?, Encoder::new(&keys.order, held)?],
            keys.equal.len(),
        );
        let (mut groups, mut group_starts) = (HashMap::new(), vec![0, rows.len() as u32]);
        if let Some(equal) =
            encoders[0].encode(batches.iter().map(|columns| &columns[..equalities]))?
        {
            let number = |&row: &u32| {
                let (key, next) = (equal.row(row as usize).data(), groups.len() as u32);
                (
                    groups
                        .get(key)
                        .copied()
                        .unwrap_or_else(|| *groups.entry(key.into()).or_insert(next)),
                    row,
                )
            };
            let mut numbered: Vec<_> = rows.iter().map(number).collect();
            numbered.sort_unstable();
            group_starts.truncate(1);
            for group in numbered.chunk_by(|a, b| a.0 == b.0) {
                group_starts.push(group_starts[group_starts.len() - 1] + group.len() as u32);
            }
            *rows = numbered.into_iter().map(|(_, row)| row).collect();
        }
        let order =
            encoders[1].encode(batches.iter().map(|columns| &columns[equalities..]))?.map(|all| {
                let bytes = |row: u32| all.row(row as usize).data();
                let mut sorted: Vec<_> =
                    rows.iter().map(|&row| (prefix(bytes(row)), row)).collect();
                for group in group_starts.windows(2) {
                    sorted[group[0] as usize..group[1] as usize].sort_unstable_by(|a, b| {
                        a.0.cmp(&b.0).then_with(|| bytes(a.1).cmp(bytes(b.1)))
                    });
                }
                *rows = sorted.iter().map(|&(_, row)| row).collect();
                (all, sorted)
            });
        Ok(Self { encoders, equalities, is_strict: keys.is_strict, groups, group_starts, order })
    }

    /// The places that each of `count` rows of the other side may match, given its keys' columns.
    pub fn ranges(&self, columns: &[ArrayRef], count: usize) -> Result<Vec<Range<u32>>> {
        let (equal, order) = columns.split_at(self.equalities);
        let equal = self.encoders[0].encode([equal].into_iter())?;
        let order = self.encoders[1].encode([order].into_iter())?;
        let range = |row: usize| {
            let group = equal
                .as_ref()
                .map_or(Some(0), |equal| self.groups.get(equal.row(row).data()).copied());
            let Some(group) = group.map(|group| group as usize) else { return 0..0 };
            let (start, end) = (self.group_starts[group], self.group_starts[group + 1]);
            let Some((own, (all, sorted))) = order.as_ref().zip(self.order.as_ref()) else {
                return start..end;
            };
            let own = own.row(row).data();
            let own_prefix = prefix(own);
            let is_before = |&(prefix, row): &(Prefix, u32)| {
                let order =
                    prefix.cmp(&own_prefix).then_with(|| all.row(row as usize).data().cmp(own));
                if self.is_strict { order.is_lt() } else { order.is_le() }
            };
            start..start + sorted[start as usize..end as usize].partition_point(is_before) as u32
        };
        Ok((0..count).map(range).collect())
    }

    pub fn allocated_bytes(&self) -> usize {
        let groups = self
            .groups
            .keys()
            .map(|key| key.len() + 2 * size_of::<(Box<[u8]>, u32)>())
            .sum::<usize>();
        groups
            + self.order.as_ref().map_or(0, |(all, sorted)| all.size() + size_of_val(&sorted[..]))
    }
}

/// Whether each row has none of these columns NULL.
pub(super) fn presence<'a>(
    columns: impl IntoIterator<Item = &'a ArrayRef>,
) -> impl Fn(usize) -> bool {
    let nulls: Vec<_> = columns.into_iter().filter_map(|column| column.logical_nulls()).collect();
    move |row| nulls.iter().all(|nulls| nulls.is_valid(row))
}
