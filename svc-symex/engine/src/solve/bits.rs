//! Bit patterns read as integers and floats of a given width.

pub(super) fn mask(width: u8) -> u64 {
    u64::MAX.unbounded_shr(64 - u32::from(width))
}

pub(super) fn signed(bits: u64, width: u8) -> i64 {
    let unused = 64 - u32::from(width);
    (bits << unused) as i64 >> unused
}

pub(super) fn float(bits: u64, width: u8) -> f64 {
    if width == 32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
}

pub(super) fn float_bits(value: f64, width: u8) -> u64 {
    if width == 32 { (value as f32).to_bits().into() } else { value.to_bits() }
}

/// Returns the float that is `steps` representable values above `bits`, or below if `steps` is negative.
pub(super) fn float_step(bits: u64, width: u8, steps: i128) -> u64 {
    let sign = 1 << (width - 1);
    let magnitude = i128::from(bits & !sign);
    let infinity = i128::from(float_bits(f64::INFINITY, width));
    let rank = (if bits & sign == 0 { magnitude } else { -magnitude } + steps).clamp(-infinity, infinity);
    rank.unsigned_abs() as u64 | if rank < 0 { sign } else { 0 }
}
