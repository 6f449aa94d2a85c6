//! Floating-point immediates: their encodings and their spelling.

use std::fmt;

use crate::instruction::Float;

const SIGN: u64 = 1 << 63;
const INFINITY: u64 = 0x7ff << 52;
const QUIET_NAN: u64 = INFINITY | 1 << 51;
const SIGNALING_NAN: u64 = INFINITY | 1;
const NAMES: [(u64, &str); 3] = [(INFINITY, "INF"), (QUIET_NAN, "QNAN"), (SIGNALING_NAN, "SNAN")];

/// How many bits the exponent and the fraction have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Format {
    exponent: u32,
    fraction: u32,
}

impl Format {
    pub const HALF: Self = Self { exponent: 5, fraction: 10 };
    pub const BFLOAT: Self = Self { exponent: 8, fraction: 7 };
    pub const SINGLE: Self = Self { exponent: 8, fraction: 23 };
    /// An instruction has room only for a double's upper half.
    pub const UPPER_DOUBLE: Self = Self { exponent: 11, fraction: 20 };

    fn top_exponent(self) -> u32 {
        (1 << self.exponent) - 1
    }

    /// The value of the fraction's last bit under this exponent.
    fn unit(self, exponent: u32) -> f64 {
        let power = exponent.max(1) as i32 - (self.top_exponent() / 2) as i32;
        f64::from_bits(((power + 1023) as u64) << 52) / f64::from(1 << self.fraction)
    }
}

impl Float {
    pub fn value(self) -> f64 {
        f64::from_bits(self.0)
    }

    pub(crate) fn decode(format: Format, bits: u32) -> Self {
        let fraction = bits & ((1 << format.fraction) - 1);
        let exponent = bits >> format.fraction & format.top_exponent();
        let magnitude = match fraction {
            _ if exponent < format.top_exponent() => {
                let significand = fraction | u32::from(exponent > 0) << format.fraction;
                (f64::from(significand) * format.unit(exponent)).to_bits()
            }
            0 => INFINITY,
            _ if fraction >> (format.fraction - 1) == 1 => QUIET_NAN,
            _ => SIGNALING_NAN,
        };
        Self(u64::from(bits >> (format.exponent + format.fraction) & 1) << 63 | magnitude)
    }

    /// `None` for a NaN, whose payload is lost, and for what the format can't hold.
    pub(crate) fn encode(self, format: Format) -> Option<u32> {
        let magnitude = self.value().abs();
        let power = (magnitude.to_bits() >> 52) as i32 - 1023;
        let exponent = (power + (format.top_exponent() / 2) as i32).max(0) as u32;
        let bits = if exponent >= format.top_exponent() {
            format.top_exponent() << format.fraction
        } else {
            let significand = (magnitude / format.unit(exponent)) as u32;
            exponent << format.fraction | significand & ((1 << format.fraction) - 1)
        };
        let bits = ((self.0 >> 63) as u32) << (format.exponent + format.fraction) | bits;
        (Self::decode(format, bits) == self).then_some(bits)
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
        let magnitude = match NAMES.iter().find(|(_, name)| *name == digits) {
            Some(&(bits, _)) => bits,
            None if digits.starts_with(|first: char| first.is_ascii_digit()) => {
                digits.parse::<f64>().ok()?.to_bits()
            }
            None => return None,
        };
        Some(Self(u64::from(text.starts_with('-')) << 63 | magnitude))
    }

    /// Whether NVIDIA's tools print a space after it, even before a comma.
    pub(crate) fn is_followed_by_space(self) -> bool {
        self.0 == SIGN || !self.value().is_finite()
    }
}

/// As C's `%.20g`, or `%.20e` from a billion on.
impl fmt::Display for Float {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (is_negative, magnitude) = (self.0 & SIGN != 0, self.value().abs());
        if let Some((_, name)) = NAMES.iter().find(|(bits, _)| *bits == self.0 & !SIGN) {
            return write!(f, "{}{name}", if is_negative { '-' } else { '+' });
        }
        f.write_str(if is_negative { "-" } else { "" })?;
        if self.0 == SIGN {
            return f.write_str("0.0");
        }
        if magnitude < 1e9 && magnitude.fract() == 0.0 {
            return write!(f, "{}", magnitude as u32);
        }
        let precision = if magnitude < 1e9 { 19 } else { 20 };
        let scientific = format!("{magnitude:.precision$e}");
        let (digits, power) = scientific.split_once('e').ok_or(fmt::Error)?;
        let trimmed = |digits: &str| digits.trim_end_matches('0').trim_end_matches('.').to_owned();
        match power.parse::<i32>().map_err(|_| fmt::Error)? {
            power @ 9.. => write!(f, "{digits}e{power:+03}"),
            power @ ..-4 => write!(f, "{}e{power:+03}", trimmed(digits)),
            power => f.write_str(&trimmed(&format!("{magnitude:.*}", (19 - power) as usize))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn singles_are_spelled_as_nvdisasm_spells_them() {
        let cases = [
            (0.0, "0"),
            (-0.0, "-0.0"),
            (1e-4, "9.9999997473787516356e-05"),
            (0.1, "0.10000000149011611938"),
            (-2.5, "-2.5"),
            (999_999_936.0, "999999936"),
            (1e9, "1.00000000000000000000e+09"),
            (1e30, "1.00000001504746621988e+30"),
            (f32::from_bits(1), "1.4012984643248170709e-45"),
            (f32::NEG_INFINITY, "-INF"),
        ];
        for (value, text) in cases {
            let float = Float::decode(Format::SINGLE, f32::to_bits(value));
            assert_eq!(float.to_string(), text);
            assert_eq!(Float::parse(text), Some(float));
            assert_eq!(float.encode(Format::SINGLE), Some(value.to_bits()), "{text}");
        }
    }

    #[test]
    fn every_half_but_a_nan_is_encoded_again() {
        for bits in 0..=0xffff {
            let float = Float::decode(Format::HALF, bits);
            assert_eq!(float.encode(Format::HALF), (bits & 0x7fff <= 0x7c00).then_some(bits));
        }
        assert_eq!(Float::parse("0.1").unwrap().encode(Format::HALF), None);
    }
}
