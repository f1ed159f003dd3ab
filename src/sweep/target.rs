//! The time and energy that a run took to reach a target.

use edgetwin_agents::figure::Point;
use edgetwin_runtime::{Condition, Metrics};

use super::record::{ENERGY_TO_TARGET, Record, TIME_TO_TARGET};

/// The first release did not count rows, but it thinned no curve to fewer points than this.
const FEWEST_THINNED: usize = 95;

impl Record {
    /// Times `target` by the rows that a run has `logged`, and notes how many each metric has.
    pub fn time(&mut self, target: Option<&Condition>, logged: &Metrics) {
        let rows = logged.values().map(|(name, _)| (name.to_owned(), logged.series(name).count()));
        self.logged_rows = Some(rows.filter(|(_, rows)| *rows > 0).collect());
        let curve =
            |name| logged.series(name).map(|row| (row.at.secs(), row.value)).collect::<Vec<_>>();
        if let Some(goal) = target {
            self.reach(goal, &curve(&goal.metric), &curve(self.energy()));
        }
    }

    /// The metric under which the run logged its devices' energy as it learned.
    fn energy(&self) -> &'static str {
        const OF_AN_APP: &str = "flower.energy_j";
        if self.metrics.contains_key(OF_AN_APP) { OF_AN_APP } else { "federation.energy_j" }
    }

    /// Adds when `goal` first holds along its metric's `curve`, and the `energy` used by then.
    fn reach(&mut self, goal: &Condition, curve: &[Point], energy: &[Point]) {
        let Some(&(met, _)) = curve.iter().find(|(_, value)| goal.holds(*value)) else { return };
        self.metrics.insert(TIME_TO_TARGET.name.to_owned(), met);
        let spent = energy.iter().take_while(|(time, _)| *time <= met).last();
        self.metrics.extend(spent.map(|(_, spent)| (ENERGY_TO_TARGET.name.to_owned(), *spent)));
    }

    /// Times `target` as the run itself would have, or names the metric that is not kept whole.
    pub fn retime<'a>(&mut self, target: Option<&'a Condition>) -> Result<(), &'a str> {
        self.metrics.remove(TIME_TO_TARGET.name);
        self.metrics.remove(ENERGY_TO_TARGET.name);
        let Some(goal) = target else { return Ok(()) };
        let curve = self.whole_curve(&goal.metric).ok_or(&*goal.metric)?;
        let energy = self.whole_curve(self.energy()).ok_or(self.energy())?;
        self.reach(goal, &curve, &energy);
        Ok(())
    }

    /// Every row that the run logged of `metric`, if the record has them all.
    pub fn whole_curve(&self, metric: &str) -> Option<Vec<Point>> {
        let points = self.curves.get(metric).into_iter().flatten().copied();
        let points: Vec<_> = points.filter(|(_, value)| value.is_finite()).collect();
        let whole = match &self.logged_rows {
            Some(rows) => points.len() == rows.get(metric).copied().unwrap_or(0),
            // It kept no curve of a single row.
            None if points.is_empty() => !self.metrics.contains_key(metric),
            None => points.len() < FEWEST_THINNED,
        };
        whole.then_some(points)
    }
}
