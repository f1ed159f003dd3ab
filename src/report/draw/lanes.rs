//! Rows of states over time, all drawn by one rule: a colour's height is its share of the time.

use std::fmt::Write;

use edgetwin_agents::figure::{Axis, Interval, Lanes};

use super::palette::{FAINT_INK, INK, Palette};
use super::rows::RowNames;
use super::scale::{AXIS_HEIGHT, Scale, extent};
use super::svg::{Style, Svg, Swatch};
use super::text::text_width;
use super::thin::sampled;
use super::{Canvas, Drawing};

const MOST_LANES: usize = 64;
pub const MOST_MARKS: usize = 100;
/// The width in pixels of the stretches of time whose shares are drawn.
const SLICE_WIDTH: f64 = 2.0;
/// An interval of this many pixels is wide enough to point at.
const POINTABLE: f64 = 12.0;

/// The states that need a colour, in order of appearance.
pub fn names(lanes: &Lanes) -> Vec<&str> {
    states(lanes.lanes.iter().take(MOST_LANES).flat_map(|lane| &lane.1), Palette::SIZE)
}

fn states<'a>(intervals: impl Iterator<Item = &'a Interval>, most: usize) -> Vec<&'a str> {
    let mut states = Vec::new();
    for span in intervals.filter(|span| lasts(span)) {
        if states.len() < most && !states.contains(&span.state.as_str()) {
            states.push(span.state.as_str());
        }
    }
    states
}

fn lasts(span: &Interval) -> bool {
    (span.end_s - span.start_s).is_finite() && span.start_s < span.end_s && span.share > 0.0
}

pub fn draw(lanes: &Lanes, &Canvas { width, palette, duration_s }: &Canvas) -> Drawing {
    let mut drawing = Drawing::default();
    let shown = drawing.first(&lanes.lanes, MOST_LANES, "lanes");
    let intervals = || shown.iter().flat_map(|lane| &lane.1).filter(|span| lasts(span));
    let mut states = states(intervals(), Palette::SIZE + 1);
    if states.len() > Palette::SIZE {
        states.pop();
        drawing.note(&format!("States after the first {} are left blank.", states.len()));
    }

    let names = RowNames::new(shown.iter().map(|lane| &*lane.0), width);
    let times = intervals().flat_map(|span| [span.start_s, span.end_s]);
    let times = times.chain(lanes.marks.iter().map(|mark| mark.0)).chain([0.0, duration_s]);
    let axis = Axis { range: extent(times), ..Axis::time() };
    let right = width - 14.0;
    let time = Scale::new(&axis, [], (right - names.width) / 50.0).between(names.width, right);
    let shares: Vec<_> = shown.iter().map(|lane| Shares::of(&lane.1, &states, &time)).collect();
    states
        .retain(|state| shares.iter().any(|lane| lane.states.iter().any(|seen| seen.0 == *state)));

    let mut svg = Svg::new(width);
    let legend = states.iter().map(|&state| (state, Swatch::Square(palette.colour(state))));
    let top = svg.legend(legend) + if lanes.marks.is_empty() { 6.0 } else { 24.0 };
    let pitch = (300.0 / shown.len().max(1) as f64).clamp(15.0, 26.0).floor();
    let height = |row| names.height(row).max(pitch);
    let bottom = top + (0..shown.len()).map(height).sum::<f64>();
    time.draw_below(&mut svg, top, bottom);
    let mut upper = top;
    for (row, ((name, spans), shares)) in shown.iter().zip(&shares).enumerate() {
        let middle = upper + height(row) / 2.0;
        let lane = Lane { name, time: &time, top: middle - pitch / 2.0 + 1.0, height: pitch - 3.0 };
        names.name(&mut svg, row, middle);
        lane.stack(&mut svg, shares, palette);
        lane.tips(&mut svg, spans);
        upper += height(row);
    }
    drawing.note(
        "A colour's height is its share of the time there; the least still gets a thin line.",
    );
    if lanes.marks.len() > MOST_MARKS {
        drawing.note(&format!("{MOST_MARKS} of {} marks are drawn.", lanes.marks.len()));
    }
    marks(&mut svg, &lanes.marks, &time, (top, bottom));
    drawing.with(svg.finish(bottom + AXIS_HEIGHT))
}

/// The share that each of a lane's states has of each of many equal slices of time.
struct Shares<'a> {
    slices: usize,
    /// The states that show in any slice, in order of appearance.
    states: Vec<(&'a str, Vec<f64>)>,
}

impl<'a> Shares<'a> {
    /// Less than this is the rounding error of a state that has been covered.
    const LEAST: f64 = 1e-9;

    fn of(spans: &'a [Interval], drawn: &[&str], time: &Scale) -> Self {
        let (left, right) = time.pixels;
        let slices = ((right - left) / SLICE_WIDTH).max(1.0) as usize;
        let spans = spans.iter().filter(|span| lasts(span) && drawn.contains(&&*span.state));
        let mut states: Vec<_> = states(spans.clone(), drawn.len())
            .into_iter()
            .map(|state| (state, vec![0.0; slices]))
            .collect();
        for span in spans {
            let own = states.iter().position(|state| state.0 == span.state).expect("it was listed");
            let [from, to] = [span.start_s, span.end_s]
                .map(|at| (time.at(at) - left) / (right - left) * slices as f64);
            for slice in from as usize..(to.ceil() as usize).min(slices) {
                let overlap = to.min(slice as f64 + 1.0) - from.max(slice as f64);
                let share = span.share * overlap;
                // A later interval lies on top, so what does not fit is taken from earlier states.
                let mut excess =
                    states.iter().map(|state| state.1[slice]).sum::<f64>() + share - 1.0;
                for (_, shares) in &mut states {
                    let covered = excess.min(shares[slice]).max(0.0);
                    shares[slice] -= covered;
                    excess -= covered;
                }
                states[own].1[slice] += share;
            }
        }
        states.retain(|(_, shares)| shares.iter().any(|&share| share > Self::LEAST));
        Self { slices, states }
    }
}

struct Lane<'a> {
    name: &'a str,
    time: &'a Scale<'a>,
    top: f64,
    height: f64,
}

impl Lane<'_> {
    /// Stacks the states in whole pixels, with the last at the bottom.
    fn stack(&self, svg: &mut Svg, Shares { slices, states }: &Shares, palette: &Palette) {
        let mut below = vec![(0.0, 0.0_f64); *slices];
        let least = if self.height > 20.0 { 2.0 } else { 1.0 };
        let mut layers = Vec::new();
        for (state, shares) in states.iter().rev() {
            let mut outline = "M0 0".to_owned();
            let mut last = 0.0;
            for (slice, ((filled, level), share)) in below.iter_mut().zip(shares).enumerate() {
                if *share > Shares::LEAST {
                    *filled += share;
                    *level = (*filled * self.height).round().max(*level + least).min(self.height);
                }
                if *level != last {
                    let _ = write!(outline, "H{slice}V{level}");
                    last = *level;
                }
            }
            let _ = write!(outline, "H{slices}V0z");
            let part = shares.iter().sum::<f64>() / *slices as f64;
            let seconds = self.time.show(part * (self.time.high - self.time.low));
            let tip = format!("{}: {state}\n{seconds} in all", self.name);
            layers.push((outline, Style::fill(palette.colour(state)).series(state).tip(&tip)));
        }
        let (left, right) = self.time.pixels;
        let bottom = self.top + self.height;
        let widen = (right - left) / *slices as f64;
        let placed = Style::default()
            .with("transform", format!("matrix({widen:.4} 0 0 -1 {left:.1} {bottom:.1})"))
            .with("shape-rendering", "crispEdges");
        // Each outline includes those before it, so the tallest goes behind.
        svg.group(placed, |svg| {
            layers.into_iter().rev().for_each(|(outline, style)| svg.path(&outline, style));
        });
    }

    /// Says on hover when each long interval began and how long it lasted.
    fn tips(&self, svg: &mut Svg, spans: &[Interval]) {
        let (left, right) = self.time.pixels;
        let ends = |span: &Interval| [span.start_s, span.end_s].map(|at| self.time.at(at));
        let long = spans.iter().filter(|span| {
            let [from, to] = ends(span);
            span.share == 1.0 && (POINTABLE..right - left - 1.0).contains(&(to - from))
        });
        svg.group(Style::fill("none").with("pointer-events", "all"), |svg| {
            for span in long.take(((right - left) / POINTABLE) as usize) {
                let [from, to] = ends(span);
                let start = self.time.show(span.start_s);
                let length = self.time.show(span.end_s - span.start_s);
                let tip = format!("{}: {}\n{length} from {start}", self.name, span.state);
                svg.rectangle(
                    (from, self.top),
                    (to, self.top + self.height),
                    Style::default().tip(&tip),
                );
            }
        });
    }
}

fn marks(svg: &mut Svg, marks: &[(f64, String)], time: &Scale, (top, bottom): (f64, f64)) {
    let mut free_from = 0.0;
    for (at, name) in sampled(marks, MOST_MARKS).filter(|mark| mark.0.is_finite()) {
        let x = time.at(*at);
        svg.line([(x, top), (x, bottom)], Style::stroke(FAINT_INK, 0.6).dashed());
        let pointer = [(x - 4.5, top - 8.0), (x + 4.5, top - 8.0), (x, top)];
        svg.line(pointer, Style::fill(INK).tip(&format!("{name}\nat {}", time.show(*at))));
        let start = (x - 4.0).min(svg.width - text_width(name));
        if start > free_from {
            svg.text((start, top - 16.0), name, Style::fill(FAINT_INK).with("font-size", 11));
            free_from = start + text_width(name);
        }
    }
}
