//! Slow, direct statements of what each function means. They share no code with the kernels.

pub fn histogram(value: &[u8]) -> Vec<i64> {
    let mut counts = vec![0; 256];
    value.iter().for_each(|&byte| counts[byte as usize] += 1);
    counts
}

pub fn entropy(value: &[u8]) -> f64 {
    let shares = histogram(value).into_iter().filter(|&count| count > 0);
    shares.map(|count| count as f64 / value.len() as f64).map(|p| -p * p.log2()).sum()
}

pub fn snappy_decode(block: &[u8]) -> Option<Vec<u8>> {
    let mut input = block.iter().map(|&byte| byte as usize);
    let (mut declared, mut shift) = (0, 0);
    loop {
        let byte = input.next().filter(|_| shift < 35)?;
        declared += (byte % 128) << shift;
        shift += 7;
        if byte < 128 {
            break;
        }
    }
    let mut out = Vec::new();
    while let Some(tag) = input.next() {
        let mut number =
            |bytes| (0..bytes).map(|i| Some(input.next()? << (8 * i))).sum::<Option<usize>>();
        let (length, offset) = match (tag % 4, tag / 4) {
            (0, upper @ ..60) => (upper + 1, None),
            (0, upper) => (number(upper - 59)? + 1, None),
            (1, upper) => (upper % 8 + 4, Some(upper / 8 * 256 + number(1)?)),
            (2, upper) => (upper + 1, Some(number(2)?)),
            (_, upper) => (upper + 1, Some(number(4)?)),
        };
        for _ in 0..length {
            out.push(match offset {
                None => input.next()? as u8,
                Some(offset) => *out.get(out.len().checked_sub(offset)?)?,
            });
        }
    }
    (out.len() == declared).then_some(out)
}

#[derive(Debug, Clone, Copy)]
pub struct SketchParameters {
    pub k: usize,
    pub buckets: usize,
    pub exponent_bits: u32,
    pub seed: u64,
}

pub fn sketch_registers(value: &[u8], parameters: SketchParameters) -> Vec<i32> {
    let SketchParameters { k, buckets, exponent_bits, seed } = parameters;
    let mut registers = vec![0; buckets];
    for window in value.windows(k.min(value.len()).max(1)) {
        let item = window.iter().rev().fold(0, |item, &byte| item * 256 + u64::from(byte));
        let mut h = (item ^ seed).wrapping_mul((1 << 21) - 1).wrapping_sub(1);
        for (shift, factor) in [(24, 265), (14, 21), (28, (1 << 31) + 1)] {
            h = (h ^ (h >> shift)).wrapping_mul(factor);
        }
        let (z, m) = (h.leading_zeros(), 16 - exponent_bits);
        let score = if z < 1 << exponent_bits && z <= 63 - m {
            let f = ((h >> (63 - m - z)) % (1 << m)) as u32;
            (z * (1 << m) + (1 << m) - 1 - f).max(1)
        } else {
            z % (1 << exponent_bits) * (1 << m) + (1 << m) - 1
        };
        let register = &mut registers[(h % buckets as u64) as usize];
        *register = (score as i32).max(*register);
    }
    registers
}

/// `changed`, `zeros`, `increases` and `decreases`.
pub fn sketch_changes(base: &[i32], child: &[i32]) -> [i64; 4] {
    let count = |rule: fn(i32, i32) -> bool| {
        base.iter().zip(child).filter(|(b, a)| rule(**b, **a)).count() as i64
    };
    [
        count(|b, a| a != b),
        count(|b, a| a != b && a.min(b) == 0),
        count(|b, a| 0 < b && b < a),
        count(|b, a| 0 < a && a < b),
    ]
}
