//! What an ended run's figures do not show by themselves.

use edgetwin_agents::scenario::Family;
use edgetwin_runtime::{Condition, Fold, Metric, Metrics};

use super::Run;

impl Run<'_> {
    /// The warnings that any run can have, whichever families take part. A run that
    /// has stalled or failed gives that as its reason for what is missing.
    pub(super) fn warnings(&self, metrics: &Metrics, has_completed: bool) -> Vec<String> {
        let families = self.scenario.families().iter().filter(|_| has_completed);
        let mut warnings: Vec<_> =
            families.filter_map(|family| self.missing_results(family, metrics)).collect();
        for (name, value) in metrics.values().filter(|(_, value)| !value.is_finite()) {
            warnings.push(format!("`{name}` is {value}, so the summary and any mean leave it out"));
        }
        warnings.extend(self.unheard_condition(metrics));
        let tally = self.simulation.tally();
        if tally.dropped > 0 {
            let dropped = tally.dropped;
            warnings.push(format!("{dropped} messages found a full queue and were dropped; `network.queue` sets its length"));
        }
        for (number, fault) in self.scenario.header.faults.iter().enumerate() {
            if tally.hits(number) == 0 {
                let has_begun = self.simulation.faults()[number].is_some();
                let why = if has_begun { "found nothing to act on" } else { "never began" };
                warnings
                    .push(format!("the {} fault on {} {why}: 0 hits", fault.kind, fault.target));
            }
        }
        warnings
    }

    /// A pattern lets any name into `stop.when`, so a misspelt one shows only now.
    fn unheard_condition(&self, metrics: &Metrics) -> Option<String> {
        let name = self.scenario.header.stop.when.as_ref()?.parse::<Condition>().ok()?.metric;
        let pattern = self.declared.iter().find(|metric| metric.wildcard_in(&name).is_some())?;
        let names = metrics.values().map(|(name, _)| name);
        let alike: Vec<_> = names.filter(|name| pattern.wildcard_in(name).is_some()).collect();
        let had = if alike.is_empty() { "none like it".to_owned() } else { alike.join(", ") };
        let warning = format!("`{name}` of stop.when was never measured; the run has {had}");
        metrics.get(&name).is_none().then_some(warning)
    }

    /// Names the results that a family lacks because the run ended before its work was done.
    fn missing_results(&self, family: &Family, metrics: &Metrics) -> Option<String> {
        let is_missing = |metric: &&Metric| metrics.get(metric.name).is_none();
        let measures =
            |metric: &&Metric| metric.headline && matches!(metric.fold, Fold::Last | Fold::Mean);
        let is_single = |metric: &&Metric| !metric.name.ends_with('*');
        let headlines = || family.metrics.iter().filter(measures).filter(is_single);
        let missing: Vec<_> =
            headlines().filter(is_missing).map(|metric| format!("`{}`", metric.name)).collect();
        let name = family.name;
        let is_cut_short = self.built.self_ending.contains(&name)
            && self.simulation.unfinished().any(|unfinished| unfinished == name);
        let has_nothing = !missing.is_empty() && missing.len() == headlines().count();
        // A condition on a family's results is a way of saying when it has finished.
        let is_meant = missing.is_empty() && self.scenario.header.stop.when.is_some();
        let lacks = if missing.is_empty() {
            String::new()
        } else {
            format!(", and it has no {}", missing.join(", "))
        };
        if is_cut_short && !is_meant {
            return Some(format!(
                "the run ended before {name} had finished, so its results are partial{lacks}"
            ));
        }
        has_nothing.then(|| format!("{name} had nothing to measure before the run ended{lacks}"))
    }
}
