//! The ways in which a scenario names agents.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use edgetwin_runtime::{AgentId, AgentSet, Roster, random};
use rand::seq::SliceRandom;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FaultSettings, Problem};

/// Agents, as `edge.1`, `device.*`, `device.0..9`, `20% of device.*`, `3 of device.*`, a role such
/// as `ledger.primary`, or a list of those.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a target is text such as \"edge.1\", or a list of such")]
pub enum Target {
    /// One of those forms.
    One(String),
    /// Every agent that any of these names.
    Several(Vec<String>),
}

impl Target {
    fn items(&self) -> &[String] {
        match self {
            Target::One(item) => std::slice::from_ref(item),
            Target::Several(items) => items,
        }
    }

    /// What it takes shares of, such as `device.*`.
    fn pools(&self) -> impl Iterator<Item = String> {
        let pool =
            |item: &String| Some(item.to_lowercase().split_once(" of ")?.1.trim().to_owned());
        self.items().iter().filter_map(pool)
    }

    /// The agents that it names, and those of `roles` that it names. Errors are put at `key`.
    ///
    /// A share depends on the seed, the `draw` and the agents that it is a share of, so in one draw
    /// a larger share includes a smaller one.
    pub(super) fn resolve(
        &self,
        roster: &Roster,
        roles: &[&str],
        seed: u64,
        draw: u32,
        key: &str,
    ) -> Result<(AgentSet, Vec<String>), Problem> {
        let mut ids = Vec::new();
        let mut named_roles = Vec::new();
        for item in self.items().iter().map(|item| item.trim().to_lowercase()) {
            if roles.contains(&item.as_str()) {
                named_roles.push(item);
            } else if let Some((amount, whole)) = item.split_once(" of ") {
                let mut pool = matching(whole.trim(), roster, roles, key)?;
                let count = count_of(amount.trim(), pool.len()).ok_or_else(|| {
                    Problem::new(
                        key,
                        format!(
                            "`{amount}` is not a share of the {} agents in `{whole}`",
                            pool.len()
                        ),
                    )
                    .help("write a percentage above 0, such as \"20%\", or a count")
                })?;
                let stream = random::key(whole.trim()).wrapping_add(draw.into());
                pool.shuffle(&mut random::stream(seed, "target", stream));
                ids.extend(&pool[..count]);
            } else {
                ids.extend(matching(&item, roster, roles, key)?);
            }
        }
        if ids.is_empty() && named_roles.is_empty() {
            return Err(Problem::new(key, "the target matches no agent"));
        }
        Ok((ids.into_iter().collect(), named_roles))
    }
}

/// Each fault's draw of victims: the one that it names, or else the lowest that no other fault
/// takes from the same agents.
pub(super) fn number_draws(faults: &[FaultSettings]) -> Vec<u32> {
    let mut taken = BTreeMap::<String, BTreeSet<u32>>::new();
    for fault in faults {
        fault.target.pools().for_each(|pool| taken.entry(pool).or_default().extend(fault.draw));
    }
    let mut next = BTreeMap::<String, u32>::new();
    let number = |fault: &FaultSettings| {
        fault.draw.unwrap_or_else(|| {
            let pools: Vec<String> = fault.target.pools().collect();
            let first = pools.iter().filter_map(|pool| next.get(pool).copied()).max().unwrap_or(0);
            let is_free = |draw: &u32| pools.iter().all(|pool| !taken[pool].contains(draw));
            let draw = (first..).find(is_free).expect("there are fewer faults than numbers");
            next.extend(pools.into_iter().map(|pool| (pool, draw + 1)));
            draw
        })
    };
    faults.iter().map(number).collect()
}

/// Whether `role`, such as `ledger.primary`, is held by an agent of the group with this name.
pub fn is_role_of(role: &str, group: &str) -> bool {
    role.split('.').next() == Some(group)
}

/// A percentage is rounded to the nearest agent, and is at least one.
fn count_of(amount: &str, whole: usize) -> Option<usize> {
    let count = match amount.strip_suffix('%') {
        Some(percent) => {
            let percent = percent
                .trim()
                .parse()
                .ok()
                .filter(|&percent: &f64| percent > 0.0 && percent <= 100.0)?;
            ((percent * whole as f64 / 100.0).round() as usize).max(1)
        }
        None => amount.parse().ok()?,
    };
    (1..=whole).contains(&count).then_some(count)
}

fn matching(
    pattern: &str,
    roster: &Roster,
    roles: &[&str],
    key: &str,
) -> Result<Vec<AgentId>, Problem> {
    let (name, indices) = pattern.split_once('.').unwrap_or((pattern, "*"));
    let nobody = Problem::new(key, format!("`{pattern}` matches no agent"));
    if pattern == "*" {
        return Ok(roster.groups().flat_map(|(_, group)| group.ids()).collect());
    }
    let Some(group) = roster.group(name).filter(|group| group.count() > 0) else {
        return Err(nobody.suggest(name, roster.groups().map(|group| group.0)));
    };
    let (first, last) = indices.split_once("..").unwrap_or((indices, indices));
    let range = match (first.trim().parse::<usize>(), last.trim().parse::<usize>()) {
        _ if indices == "*" => 0..=group.count() - 1,
        (Ok(first), Ok(last)) if first <= last && last < group.count() => first..=last,
        _ => {
            let roles: String = roles
                .iter()
                .filter(|role| is_role_of(role, name))
                .map(|role| format!(", or {role}"))
                .collect();
            return Err(
                nobody.help(format!("this scenario has {name}.0..{}{roles}", group.count() - 1))
            );
        }
    };
    Ok(range.map(|index| group.id(index)).collect())
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.items().join(", "))
    }
}
