//! A report, read as far as its text and SVG show it.

use crate::desk::Desk;

/// A whole `report.html`.
pub struct Page(pub String);

/// One figure: its widest drawing or its table, and its caption.
pub struct Figure<'a> {
    pub body: &'a str,
    pub caption: &'a str,
}

/// A point of a chart, with the time and the value that hovering over it shows.
#[derive(Debug)]
pub struct Dot {
    pub x_px: f64,
    pub y_px: f64,
    pub time_s: f64,
    pub value: String,
}

/// Every piece of `text` that lies between `open` and the next `close`.
pub fn between<'a>(text: &'a str, open: &str, close: &str) -> Vec<&'a str> {
    text.split(open).skip(1).filter_map(|rest| Some(rest.split_once(close)?.0)).collect()
}

/// A time as a page writes it, such as `4.2 ms`.
pub fn seconds(text: &str) -> f64 {
    let (digits, unit) = text.split_once(' ').unwrap();
    let per_second = match unit {
        "s" => 1.0,
        "ms" => 1e3,
        "µs" => 1e6,
        _ => 1e9,
    };
    digits.replace(',', "").parse::<f64>().unwrap() / per_second
}

impl Page {
    /// Runs a command that ends with `status`, and reads the report that it leaves in `out`.
    #[track_caller]
    pub fn of(desk: &Desk, status: i32, line: &str, more: &[&str]) -> Self {
        desk.run(status, &format!("{line} --out out"), more);
        Page(desk.text("out/report.html"))
    }

    #[track_caller]
    pub fn figure(&self, section: &str, title: &str) -> Figure<'_> {
        let section = between(&self.0, &format!("<h2>{section}</h2>"), "</section>")[0];
        let heading = format!("<h3>{}</h3>", title.replace('\'', "&#x27;"));
        let card = between(section, &heading, "</figure>")[0];
        let body = card.split("<svg xmlns").nth(1).unwrap_or(card);
        Figure { body, caption: between(card, "<figcaption>", "</figcaption>")[0] }
    }
}

impl<'a> Figure<'a> {
    pub fn legend(&self) -> Vec<&'a str> {
        between(self.body, "data-legend=\"", "\"")
    }

    /// The colour in which a series is drawn.
    pub fn colour(&self, series: &str) -> &'a str {
        let (before, _) = self.body.split_once(&format!("data-series=\"{series}\"")).unwrap();
        between(before.rsplit('<').next().unwrap(), "fill=\"", "\"")[0]
    }

    /// The markup of a series of a chart, or of a layer of a map.
    pub fn series(&self, name: &str) -> &'a str {
        between(self.body, &format!("data-series=\"{name}\""), "</g>")[0]
    }

    pub fn dots(&self, series: &str) -> Vec<Dot> {
        let lines = between(self.series(series), "data-points=\"", "\"")[0].lines();
        let dot = |line: &str| {
            let parts: Vec<_> = line.split('|').collect();
            let [x_px, y_px] = [0, 1].map(|part| parts[part].parse().unwrap());
            Dot { x_px, y_px, time_s: seconds(parts[2]), value: parts[3].to_owned() }
        };
        lines.map(dot).collect()
    }

    /// The first and last x of each unbroken line of a series, in pixels.
    pub fn lines(&self, series: &str) -> Vec<[f64; 2]> {
        let ends = |points: &str| {
            [points.split(' ').next(), points.split(' ').next_back()]
                .map(|point| point.unwrap().split(',').next().unwrap().parse().unwrap())
        };
        between(self.series(series), "<polyline points=\"", "\"").into_iter().map(ends).collect()
    }

    /// How long a lane shows `state` for.
    pub fn total_s(&self, lane: &str, state: &str) -> f64 {
        let tips = between(self.body, &format!("data-tip=\"{lane}: {state}\n"), "\"");
        tips.iter().find_map(|tip| tip.strip_suffix(" in all")).map_or(0.0, seconds)
    }

    pub fn rows(&self) -> Vec<Vec<&'a str>> {
        let cells = |row| {
            let cells = between(row, "<td", "</td>").into_iter();
            cells.map(|cell| cell.split_once('>').unwrap().1).collect()
        };
        between(self.body, "<tr>", "</tr>").into_iter().skip(1).map(cells).collect()
    }
}
