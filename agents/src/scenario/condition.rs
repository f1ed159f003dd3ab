//! Conditions on a scenario's metrics, refused if they can never hold.

use edgetwin_runtime::{Comparison, Condition, Fold, Metric};

use super::{Problem, Stage};

impl Stage<'_> {
    /// Says that under this scenario's settings `metric` is not recorded while the run goes on, and
    /// what would change that.
    pub fn unmeasured(&mut self, metric: Metric, help: &'static str) {
        self.unmeasured.push((metric.name, help));
    }

    fn parse_condition(&self, text: &str, key: &str) -> Result<(Condition, Metric), Problem> {
        let condition: Condition = text.parse().map_err(|error| Problem::new(key, error))?;
        let known = self.cast.metrics();
        let Some(metric) = Metric::find(known, &condition.metric) else {
            let problem =
                Problem::new(key, format!("this scenario has no metric `{}`", condition.metric));
            return Err(problem.suggest(&condition.metric, known.iter().map(|metric| metric.name)));
        };
        Ok((condition, metric))
    }

    /// A condition on one of this scenario's metrics. Errors are put at `key`.
    pub(super) fn condition(&self, text: &str, key: &str) -> Result<Condition, Problem> {
        self.parse_condition(text, key).map(|(condition, _)| condition)
    }

    /// A condition that can come to hold while the run goes on.
    pub(super) fn live_condition(&self, text: &str, key: &str) -> Result<Condition, Problem> {
        let (condition, metric) = self.parse_condition(text, key)?;
        let name = metric.name;
        let refusal = |why: String| Problem::new(key, format!("this can never hold, as {why}"));
        if !metric.live {
            let problem = refusal(format!("`{name}` is known only when the run has ended"));
            return Err(problem.help("use it in `expect`"));
        }
        if let Some((_, help)) = self.unmeasured.iter().find(|unmeasured| unmeasured.0 == name) {
            return Err(
                refusal(format!("`{name}` is not measured while this run goes on")).help(help)
            );
        }
        if metric.share && !holds_between(&condition, 0.0, 1.0) {
            let problem = refusal(format!("`{name}` is a share from 0 to 1"));
            return Err(problem.help("write 95% as 0.95"));
        }
        if metric.fold == Fold::Max && !holds_between(&condition, 0.0, f64::MAX) {
            return Err(refusal(format!("`{name}` is never negative")));
        }
        let rises_past = matches!(condition.comparison, Comparison::AtLeast | Comparison::Above);
        if self.cast.is_total(name) && !rises_past {
            let problem = Problem::new(key, format!("`{name}` rises steadily from 0"));
            return Err(problem.help("compare it with `>=`"));
        }
        Ok(condition)
    }
}

/// Whether `condition` holds for any value from `least` to `most`.
fn holds_between(condition: &Condition, least: f64, most: f64) -> bool {
    [least, most, condition.bound.clamp(least, most)]
        .into_iter()
        .any(|value| condition.holds(value))
}
