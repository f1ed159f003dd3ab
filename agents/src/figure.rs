//! The figures of a report, as plain data.
//!
//! A family says what to show; the report chooses ticks, colours and sizes, thins long series and
//! leaves out values that are not finite. Give values in base units (seconds, joules, bytes).
//!
//! ```
//! use edgetwin_agents::figure::{Axis, Chart, Figure, Series};
//!
//! let curve = Chart::new(Axis::share("False alarms"), Axis::share("Attacks caught"))
//!     .series(Series::line("detector", [(0.0, 0.0), (0.1, 0.9), (1.0, 1.0)]))
//!     .diagonal();
//! let figure = Figure::new("Detection", "ROC curve", curve).caption("The diagonal is chance.");
//! assert_eq!(figure.section, "Detection");
//! ```

/// A position on a chart or a map, as `(x, y)`.
pub type Point = (f64, f64);

/// One figure of a report.
#[derive(Clone, Debug, PartialEq)]
pub struct Figure {
    /// The heading that it stands under; sections appear in the order of their first figures.
    pub section: String,
    /// The heading of its card.
    pub title: String,
    /// A sentence or two on how to read it.
    pub caption: String,
    /// What it shows.
    pub content: Content,
}

impl Figure {
    /// A figure with no caption.
    pub fn new(section: impl ToString, title: impl ToString, content: impl Into<Content>) -> Self {
        let (section, title) = (section.to_string(), title.to_string());
        Self { section, title, caption: String::new(), content: content.into() }
    }

    /// Says how to read it.
    pub fn caption(self, caption: impl ToString) -> Self {
        Self { caption: caption.to_string(), ..self }
    }
}

macro_rules! contents {
    ($($kind:ident),*) => {
        /// What a figure shows.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Content {
            $(#[doc = concat!("See [`", stringify!($kind), "`].")] $kind($kind)),*
        }

        $(impl From<$kind> for Content {
            fn from(content: $kind) -> Self {
                Self::$kind(content)
            }
        })*
    };
}
contents!(Chart, Logged, Bars, Matrix, Table, Map, Lanes);

/// A numeric scale.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Axis {
    /// What it measures, without the unit.
    pub label: String,
    /// Empty for a count. `s`, `J`, `W`, `B`, `Hz` and `bit/s` get a prefix that suits the values;
    /// `%` shows fractions of one as percentages.
    pub unit: String,
    /// Whether it is logarithmic.
    pub log: bool,
    /// Fixed ends, in place of ones that fit the values.
    pub range: Option<(f64, f64)>,
}

impl Axis {
    /// A linear axis that fits its values; see [`Axis::unit`].
    pub fn new(label: impl ToString, unit: impl ToString) -> Self {
        Self { label: label.to_string(), unit: unit.to_string(), ..Self::default() }
    }

    /// Fractions of one, shown as percentages.
    pub fn share(label: impl ToString) -> Self {
        Self::new(label, "%")
    }

    /// Virtual time in seconds.
    pub fn time() -> Self {
        Self::new("Virtual time", "s")
    }

    /// Makes it logarithmic, which leaves out values that are not positive.
    pub fn log(self) -> Self {
        Self { log: true, ..self }
    }

    /// Fixes its ends.
    pub fn range(self, low: f64, high: f64) -> Self {
        Self { range: Some((low, high)), ..self }
    }
}

/// How the points of a series are joined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stroke {
    /// Straight from each point to the next.
    #[default]
    Line,
    /// A dashed line, for a target, a bound or a closed form.
    Dashed,
    /// Each value holds until the next.
    Step,
    /// Dots that are not joined.
    Scatter,
}

/// Named points on a [`Chart`].
#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    /// Its name in the legend.
    pub name: String,
    /// How its points are joined.
    pub stroke: Stroke,
    /// Its points, in the order in which they are joined.
    pub points: Vec<Point>,
    /// `(low, high)` around each point, or empty.
    pub band: Vec<(f64, f64)>,
}

impl Series {
    /// A series with no band.
    pub fn new(
        name: impl ToString,
        stroke: Stroke,
        points: impl IntoIterator<Item = Point>,
    ) -> Self {
        let points = points.into_iter().collect();
        Self { name: name.to_string(), stroke, points, band: Vec::new() }
    }

    /// A solid line.
    pub fn line(name: impl ToString, points: impl IntoIterator<Item = Point>) -> Self {
        Self::new(name, Stroke::Line, points)
    }

    /// A dashed line.
    pub fn dashed(name: impl ToString, points: impl IntoIterator<Item = Point>) -> Self {
        Self::new(name, Stroke::Dashed, points)
    }

    /// A line that holds each value until the next.
    pub fn step(name: impl ToString, points: impl IntoIterator<Item = Point>) -> Self {
        Self::new(name, Stroke::Step, points)
    }

    /// Dots that are not joined.
    pub fn scatter(name: impl ToString, points: impl IntoIterator<Item = Point>) -> Self {
        Self::new(name, Stroke::Scatter, points)
    }

    /// Shades from `low` to `high` at each point.
    pub fn band(self, band: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self { band: band.into_iter().collect(), ..self }
    }
}

/// Series on two numeric axes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chart {
    /// The horizontal axis.
    pub x: Axis,
    /// The vertical axis.
    pub y: Axis,
    /// The series, which take their colours in this order.
    pub series: Vec<Series>,
    /// Whether `y = x` is drawn.
    pub diagonal: bool,
}

impl Chart {
    /// A chart with no series yet.
    pub fn new(x: Axis, y: Axis) -> Self {
        Self { x, y, ..Self::default() }
    }

    /// Adds a series.
    pub fn series(mut self, series: Series) -> Self {
        self.series.push(series);
        self
    }

    /// Draws `y = x` for reference.
    pub fn diagonal(self) -> Self {
        Self { diagonal: true, ..self }
    }
}

/// Logged metrics against virtual time, which the report fills from the run's rows.
///
/// The figure is left out when the run logged none of them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Logged {
    /// The vertical axis.
    pub y: Axis,
    /// Each metric's full name, with its name in the legend.
    pub metrics: Vec<(String, String)>,
    /// How each metric's rows are joined.
    pub stroke: Stroke,
}

impl Logged {
    /// A chart with no metrics yet.
    pub fn new(y: Axis) -> Self {
        Self { y, ..Self::default() }
    }

    /// Adds the metric with this full name.
    pub fn metric(mut self, metric: impl ToString, legend: impl ToString) -> Self {
        self.metrics.push((metric.to_string(), legend.to_string()));
        self
    }

    /// Joins the rows in another way than by a line.
    pub fn stroke(self, stroke: Stroke) -> Self {
        Self { stroke, ..self }
    }
}

/// One value for each category of [`Bars`].
#[derive(Clone, Debug, PartialEq)]
pub struct BarSeries {
    /// Its name in the legend.
    pub name: String,
    /// Its values, in the order of the categories.
    pub values: Vec<f64>,
    /// `(low, high)` around each value, or empty.
    pub intervals: Vec<(f64, f64)>,
}

/// Horizontal bars, a row for each category.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bars {
    /// The axis along the bars.
    pub axis: Axis,
    /// The rows' names, from the top.
    pub categories: Vec<String>,
    /// The series, each with a bar in every row.
    pub series: Vec<BarSeries>,
    /// Whether a row's bars lie end to end.
    pub stacked: bool,
    /// Whether a lone series has a colour for each category.
    pub coloured: bool,
}

impl Bars {
    /// Rows with no bars yet.
    pub fn new(axis: Axis, categories: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { axis, categories: texts(categories), ..Self::default() }
    }

    /// Adds a bar to each row.
    pub fn series(mut self, name: impl ToString, values: impl IntoIterator<Item = f64>) -> Self {
        let values = values.into_iter().collect();
        self.series.push(BarSeries { name: name.to_string(), values, intervals: Vec::new() });
        self
    }

    /// Gives the series added last a `(low, high)` whisker on each bar.
    pub fn intervals(mut self, intervals: impl IntoIterator<Item = (f64, f64)>) -> Self {
        if let Some(last) = self.series.last_mut() {
            last.intervals = intervals.into_iter().collect();
        }
        self
    }

    /// Lays the series end to end, not side by side.
    pub fn stacked(self) -> Self {
        Self { stacked: true, ..self }
    }

    /// Colours a lone series by category, as a chart colours series in the same order.
    pub fn coloured(self) -> Self {
        Self { coloured: true, ..self }
    }
}

/// A heat map.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Matrix {
    /// What the colours measure.
    pub value: Axis,
    /// What the rows stand for.
    pub row_title: String,
    /// The rows' names, from the top.
    pub rows: Vec<String>,
    /// What the columns stand for.
    pub column_title: String,
    /// The columns' names, from the left.
    pub columns: Vec<String>,
    /// Row after row.
    pub cells: Vec<f64>,
}

impl Matrix {
    /// `cells` holds row after row.
    pub fn new(value: Axis, cells: impl IntoIterator<Item = f64>) -> Self {
        Self { value, cells: cells.into_iter().collect(), ..Self::default() }
    }

    /// Names the rows.
    pub fn rows(self, title: &str, names: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { row_title: title.into(), rows: texts(names), ..self }
    }

    /// Names the columns.
    pub fn columns(self, title: &str, names: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { column_title: title.into(), columns: texts(names), ..self }
    }
}

/// Rows of text; columns of numbers are aligned to the right.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    /// The columns' names.
    pub header: Vec<String>,
    /// The cells of each row.
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// A table with no rows yet.
    pub fn new(header: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { header: texts(header), rows: Vec::new() }
    }

    /// Adds a row.
    pub fn row(mut self, cells: impl IntoIterator<Item = impl ToString>) -> Self {
        self.rows.push(texts(cells));
        self
    }
}

/// Something on a [`Map`], in metres.
#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    /// Two opposite corners.
    Rectangle(Point, Point),
    /// A centre and a radius.
    Circle(Point, f64),
    /// A position and a name, which is printed beside it when its layer has few points.
    Point(Point, String),
    /// A thin line between two positions.
    Link(Point, Point),
    /// A line through positions.
    Path(Vec<Point>),
}

/// Shapes that share a colour and an entry in the legend.
#[derive(Clone, Debug, PartialEq)]
pub struct Layer {
    /// Its name in the legend, or empty for none.
    pub name: String,
    /// Its shapes.
    pub shapes: Vec<Shape>,
    /// Grey, as for walls and coverage.
    pub muted: bool,
}

/// A plan drawn to scale, with y upwards and later layers on top.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Map {
    /// The layers, from the bottom.
    pub layers: Vec<Layer>,
}

impl Map {
    /// An empty map.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a layer in the next colour.
    pub fn layer(self, name: impl ToString, shapes: impl IntoIterator<Item = Shape>) -> Self {
        self.with(name.to_string(), shapes.into_iter().collect(), false)
    }

    /// Adds a grey layer.
    pub fn backdrop(self, name: impl ToString, shapes: impl IntoIterator<Item = Shape>) -> Self {
        self.with(name.to_string(), shapes.into_iter().collect(), true)
    }

    fn with(mut self, name: String, shapes: Vec<Shape>, muted: bool) -> Self {
        self.layers.push(Layer { name, shapes, muted });
        self
    }
}

/// A stretch of virtual time that a lane spent in one state.
#[derive(Clone, Debug, PartialEq)]
pub struct Interval {
    /// When it begins.
    pub start_s: f64,
    /// When it ends.
    pub end_s: f64,
    /// Picks the colour and the entry in the legend.
    pub state: String,
    /// The share of the stretch that was spent in that state.
    pub share: f64,
}

impl Interval {
    /// A stretch spent wholly in `state`.
    pub fn new(start_s: f64, end_s: f64, state: impl ToString) -> Self {
        Self { start_s, end_s, state: state.to_string(), share: 1.0 }
    }

    /// Stands for many short spells that take up `share` of it, and is drawn that much lower.
    pub fn filling(self, share: f64) -> Self {
        Self { share: if share.is_nan() { 1.0 } else { share.clamp(0.0, 1.0) }, ..self }
    }
}

/// Named rows of coloured intervals over virtual time; later intervals are drawn on top.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lanes {
    /// Each lane's name and intervals, from the top.
    pub lanes: Vec<(String, Vec<Interval>)>,
    /// Named instants in seconds, drawn across all lanes.
    pub marks: Vec<(f64, String)>,
}

impl Lanes {
    /// No lanes yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a lane below the others.
    pub fn lane(mut self, name: impl ToString, spans: impl IntoIterator<Item = Interval>) -> Self {
        self.lanes.push((name.to_string(), spans.into_iter().collect()));
        self
    }

    /// Adds a named instant.
    pub fn mark(mut self, time_s: f64, name: impl ToString) -> Self {
        self.marks.push((time_s, name.to_string()));
        self
    }
}

fn texts(items: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}
