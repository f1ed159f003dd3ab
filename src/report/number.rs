//! Numbers as a reader wants them: few digits, and a unit with a prefix that suits them.

/// The units that take a prefix, with the least and greatest power of 1,000 that each may have.
const PREFIXED: [(&str, i32, i32); 6] =
    [("s", -3, 0), ("J", -3, 3), ("W", -3, 2), ("B", 0, 4), ("Hz", 0, 3), ("bit/s", 0, 3)];
const PREFIXES: [&str; 8] = ["n", "µ", "m", "", "k", "M", "G", "T"];

/// The unit in which values are shown.
#[derive(Clone, Debug)]
pub struct Unit {
    /// One of this unit, in the base unit.
    pub size: f64,
    pub name: String,
}

impl Unit {
    /// The multiple of `base` that suits values up to `largest`.
    pub fn suiting(base: &str, largest: f64) -> Self {
        if base == "%" {
            return Self { size: 0.01, name: base.into() };
        }
        match PREFIXED.iter().find(|(unit, ..)| *unit == base) {
            Some(&(_, least, greatest)) if largest.is_normal() => {
                let power = ((largest.abs().log10() / 3.0).floor() as i32).clamp(least, greatest);
                let prefix = PREFIXES[(power + 3) as usize];
                Self { size: 1000_f64.powi(power), name: format!("{prefix}{base}") }
            }
            _ => Self { size: 1.0, name: base.into() },
        }
    }

    /// `digits` followed by this unit's name.
    pub fn after(&self, digits: &str) -> String {
        match self.name.as_str() {
            "" | "%" => format!("{digits}{}", self.name),
            name => format!("{digits} {name}"),
        }
    }
}

/// `value`, given in the unit `base`, as in `12.5 kJ`.
pub fn quantity(value: f64, base: &str) -> String {
    let unit = Unit::suiting(base, value);
    let shown = value / unit.size;
    // Hundredths are fine enough for a percentage, as long as two digits are left.
    let decimals = decimals(shown, 2).max(2);
    match base == "%" && (1e-4..10.0).contains(&shown.abs()) {
        true => unit.after(without_trailing_zeros(&fixed(shown, decimals))),
        false => unit.after(&number(shown)),
    }
}

/// Four significant digits, or the whole part if that is longer.
pub fn number(value: f64) -> String {
    if !value.is_normal() {
        return if value.is_finite() { "0".into() } else { value.to_string() };
    }
    if !(1e-4..1e12).contains(&value.abs()) {
        return scientific(value);
    }
    without_trailing_zeros(&fixed(value, decimals(value, 4))).into()
}

/// Three significant digits and a power of ten.
pub fn scientific(value: f64) -> String {
    let text = format!("{value:.2e}");
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    format!("{}e{exponent}", without_trailing_zeros(digits))
}

/// How many decimals show `digits` significant digits of `value`.
pub fn decimals(value: f64, digits: i32) -> usize {
    if value.is_normal() {
        (digits - 1 - value.abs().log10().floor() as i32).max(0) as usize
    } else {
        0
    }
}

/// Exactly `decimals` decimals, with thousands set apart.
pub fn fixed(value: f64, decimals: usize) -> String {
    let mut text = format!("{:.decimals$}", value.abs());
    let whole = text.find('.').unwrap_or(text.len());
    for place in (1..whole).rev().filter(|place| (whole - place).is_multiple_of(3)) {
        text.insert(place, ',');
    }
    if value < 0.0 && text.contains(|digit| ('1'..='9').contains(&digit)) {
        text.insert(0, '-');
    }
    text
}

fn without_trailing_zeros(text: &str) -> &str {
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_read_as_people_write_them() {
        for (value, unit, text) in [
            (0.93456, "%", "93.46%"),
            (0.000_907_4, "%", "0.091%"),
            (12_500.0, "J", "12.5 kJ"),
            (0.0042, "s", "4.2 ms"),
            (7200.0, "s", "7,200 s"),
            (0.5, "B", "0.5 B"),
            (0.0, "J", "0 J"),
            (-1_234_567.0, "", "-1,234,567"),
            (3.37e-6, "", "3.37e-6"),
            (1e38, "", "1e38"),
        ] {
            assert_eq!(quantity(value, unit), text);
        }
        assert_eq!(fixed(-0.001, 1), "0.0");
    }
}
