//! Numeric axes: from values to pixels, with round ticks.

use edgetwin_agents::figure::Axis;

use super::palette::{FAINT_INK, GREY, GRID, INK};
use super::svg::{Style, Svg};
use super::text::{shortened, text_width};
use crate::report::number::{Unit, decimals, fixed, number, quantity, scientific};

/// The height that a horizontal axis needs under its plot.
pub const AXIS_HEIGHT: f64 = 42.0;

/// Whether `value` has a place on `axis`. Near the largest floats, spans between values overflow.
pub fn fits(axis: &Axis, value: f64) -> bool {
    value.abs() < 1e300 && (!axis.log || value > 1e-300)
}

/// The least and greatest of `values`.
pub fn extent(values: impl IntoIterator<Item = f64>) -> Option<(f64, f64)> {
    values.into_iter().map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

/// Whether `values` are positive and so far apart that a linear axis would flatten the small ones.
pub fn far_apart(values: impl IntoIterator<Item = f64>) -> bool {
    extent(values).is_some_and(|(low, high)| low > 0.0 && high / low >= 30.0)
}

/// An axis fitted to its values.
pub struct Scale<'a> {
    axis: &'a Axis,
    unit: Unit,
    pub low: f64,
    pub high: f64,
    ticks: Vec<(f64, String)>,
    /// The pixels of `low` and `high`.
    pub pixels: (f64, f64),
}

impl<'a> Scale<'a> {
    /// Covers `values` with about `ticks` ticks, out to round ends unless the axis fixes its own.
    pub fn new(axis: &'a Axis, values: impl IntoIterator<Item = f64>, ticks: f64) -> Self {
        let range =
            axis.range.filter(|&(low, high)| fits(axis, low) && fits(axis, high) && low < high);
        let values = values.into_iter().filter(|&value| fits(axis, value));
        let (low, high) = range.or_else(|| extent(values)).unwrap_or((1.0, 1.0));
        let base = if axis.log && axis.unit != "%" { 1.0 } else { low.abs().max(high.abs()) };
        let unit = Unit::suiting(&axis.unit, base);
        let shown = (low / unit.size, high / unit.size);
        let mut ticks = if axis.log { log_ticks(shown, ticks) } else { linear_ticks(shown, ticks) };
        ticks.iter_mut().for_each(|tick| tick.0 *= unit.size);
        let (low, high) = range.unwrap_or((ticks[0].0, ticks[ticks.len() - 1].0));
        let mut scale = Self { axis, unit, low, high, ticks: Vec::new(), pixels: (0.0, 1.0) };
        ticks.retain(|tick| (-1e-6..=1.0 + 1e-6).contains(&scale.at(tick.0)));
        scale.ticks = ticks;
        scale
    }

    pub fn between(self, from: f64, to: f64) -> Self {
        Self { pixels: (from, to), ..self }
    }

    /// The pixel of `value`.
    pub fn at(&self, value: f64) -> f64 {
        let warp = |value: f64| if self.axis.log { value.max(1e-300).ln() } else { value };
        let share = (warp(value) - warp(self.low)) / (warp(self.high) - warp(self.low));
        self.pixels.0 + share.clamp(-100.0, 100.0) * (self.pixels.1 - self.pixels.0)
    }

    /// The pixel of `value`, or of the end that it lies past.
    pub fn within(&self, value: f64) -> f64 {
        self.at(value.clamp(self.low, self.high))
    }

    /// `value` with its unit.
    pub fn show(&self, value: f64) -> String {
        quantity(value, &self.axis.unit)
    }

    /// The width that this axis needs to the left of its plot.
    pub fn margin(&self) -> f64 {
        32.0 + self.ticks.iter().map(|tick| text_width(&tick.1)).fold(0.0, f64::max)
    }

    /// Draws this axis under a plot that reaches from `top` to `bottom`.
    pub fn draw_below(&self, svg: &mut Svg, top: f64, bottom: f64) {
        let mut free_from = f64::MIN;
        for (value, text) in &self.ticks {
            let x = self.at(*value);
            svg.line([(x, top), (x, bottom + 4.0)], Style::stroke(GRID, 1.0));
            let half = text_width(text) / 2.0;
            let middle = x.min(svg.width - half);
            if middle - half > free_from {
                svg.label((middle, bottom + 13.0), text, Style::fill(FAINT_INK));
                free_from = middle + half + 4.0;
            }
        }
        let (left, right) = self.pixels;
        svg.line([(left, bottom), (right, bottom)], Style::stroke(GREY, 1.0));
        svg.label((left.midpoint(right), bottom + 32.0), &self.title(), Style::fill(INK));
    }

    /// Draws this axis beside a plot that reaches from `left` to `right`.
    pub fn draw_beside(&self, svg: &mut Svg, left: f64, right: f64) {
        for (value, text) in &self.ticks {
            let y = self.at(*value);
            svg.line([(left - 4.0, y), (right, y)], Style::stroke(GRID, 1.0));
            svg.text((left - 7.0, y), text, Style::fill(FAINT_INK).right_aligned());
        }
        let middle = (left - self.margin() + 9.0, self.pixels.0.midpoint(self.pixels.1));
        let title = shortened(&self.title(), 2.0 * middle.1);
        svg.text(middle, &title, Style::fill(INK).centred().turned(-90.0, middle));
    }

    fn title(&self) -> String {
        let label = &self.axis.label;
        match (self.unit.name.as_str(), self.axis.log) {
            ("", false) => label.clone(),
            ("", true) => format!("{label} (log scale)"),
            (unit, false) => format!("{label} ({unit})"),
            (unit, true) => format!("{label} ({unit}, log scale)"),
        }
    }
}

/// Multiples of 1, 2 or 5 times a power of ten, from at or under `low` to at or over `high`.
fn linear_ticks((mut low, mut high): (f64, f64), wanted: f64) -> Vec<(f64, String)> {
    let size = low.abs().max(high.abs());
    if size < 1e-300 {
        (low, high) = (0.0, 1.0);
    } else if high - low < size * 1e-9 {
        (low, high) = (low.min(0.0), high.max(0.0));
    }
    let rough = (high - low) / wanted.max(1.0);
    let power = 10_f64.powf(rough.log10().floor());
    let step = power * [1.0, 2.0, 5.0].into_iter().find(|m| m * power >= rough).unwrap_or(10.0);
    let steps = (low / step + 1e-9).floor() as i64..=(high / step - 1e-9).ceil() as i64;
    let plain = (1e-4..1e9).contains(&size);
    let text = |value| if plain { fixed(value, decimals(step * 1.01, 1)) } else { number(value) };
    steps.map(|index| index as f64 * step).map(|value| (value, text(value))).collect()
}

/// Powers of ten, with their doubles and halves when the values span few of them.
fn log_ticks((low, high): (f64, f64), wanted: f64) -> Vec<(f64, String)> {
    let first = low.log10().floor() as i32 - 1;
    let last = high.log10().ceil() as i32 + 1;
    let decades = (high / low).log10().min(600.0);
    let stride = (decades / wanted.max(1.0)).ceil().max(1.0) as i32;
    let multiples: &[f64] = if decades * 3.0 <= wanted { &[1.0, 2.0, 5.0] } else { &[1.0] };
    let values: Vec<f64> = (first..last + stride)
        .step_by(stride as usize)
        .flat_map(|power| multiples.iter().map(move |m| m * 10_f64.powi(power.min(305))))
        .collect();
    let from = values.iter().rposition(|&value| value <= low * (1.0 + 1e-9)).unwrap_or(0);
    let to = values.iter().position(|&value| value >= high * (1.0 - 1e-9));
    let to = to.unwrap_or(values.len() - 1).max(from + 1);
    let text = |value| if value < 1e6 { number(value) } else { scientific(value) };
    values[from..=to].iter().map(|&value| (value, text(value))).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn labels(axis: &Axis, values: [f64; 2]) -> (String, Vec<String>) {
        let scale = Scale::new(axis, values, 6.0);
        (scale.title(), scale.ticks.into_iter().map(|tick| tick.1).collect())
    }

    #[test]
    fn ticks_are_round_in_the_unit_that_the_title_names() {
        let (title, ticks) = labels(&Axis::new("Energy", "J"), [0.0, 4200.0]);
        assert_eq!((title.as_str(), ticks.join(" ").as_str()), ("Energy (kJ)", "0 1 2 3 4 5"));
        assert_eq!(labels(&Axis::share("Accuracy"), [0.83, 0.97]).1.join(" "), "80 85 90 95 100");
        assert_eq!(labels(&Axis::new("Loss", "").log(), [0.3, 4.0]).1.join(" "), "0.2 0.5 1 2 5");
    }

    proptest! {
        #![proptest_config(crate::report::seeded())]

        #[test]
        fn any_value_lands_on_its_axis(a: f64, b: f64, same: bool, log: bool) {
            let axis = Axis { log, ..Axis::time() };
            let values = [a, if same { a } else { b }];
            let scale = Scale::new(&axis, values, 6.0);
            prop_assert!((2..=16).contains(&scale.ticks.len()));
            for value in values.into_iter().filter(|&value| fits(&axis, value)) {
                prop_assert!((-0.001..=1.001).contains(&scale.at(value)));
            }
        }
    }
}
