use bytemuck::{Pod, Zeroable};

use super::Encoding;
use super::model::SOURCE;
use crate::device::cuda_constant;

const CERTAIN: u8 = cuda_constant(SOURCE, "CERTAIN") as u8;
const STRONG: u8 = cuda_constant(SOURCE, "STRONG") as u8;

/// Leads, and about how many in a thousand answers with them are right on the tuning text.
const CALIBRATION: [(u8, u32); 9] = [
    (0, 400),
    (4, 600),
    (8, 700),
    (16, 880),
    (24, 950),
    (32, 980),
    (48, 993),
    (96, 998),
    (STRONG, 999),
];

/// `Verdict` in model.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(2))]
pub(super) struct Verdict {
    id: u8,
    lead: u8,
}

impl Verdict {
    pub fn certain(encoding: Encoding) -> Self {
        Self { id: encoding.byte(), lead: CERTAIN }
    }

    pub fn strong(encoding: Encoding) -> Self {
        Self { id: encoding.byte(), lead: STRONG }
    }

    pub fn leading(encoding: Encoding, lead: u32) -> Self {
        Self { id: encoding.byte(), lead: lead.min(STRONG.into()) as u8 }
    }

    pub fn encoding(self) -> Encoding {
        Encoding::known(self.id)
    }

    pub fn confidence(self) -> f64 {
        let Some(&[(low, from), (high, to)]) =
            CALIBRATION.array_windows().find(|[_, (high, _)]| self.lead <= *high)
        else {
            return 1.0;
        };
        f64::from(from + (to - from) * u32::from(self.lead - low) / u32::from(high - low)) / 1000.0
    }
}
