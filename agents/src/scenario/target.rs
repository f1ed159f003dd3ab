//! The ways in which a scenario names agents.

use std::fmt;

use edgetwin_runtime::{AgentId, AgentSet, Roster, random};
use rand::seq::SliceRandom;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Problem;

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

    /// The agents that it names, and those of `roles` that it names. Errors are put at `key`.
    ///
    /// A share is drawn from the seed and the agents that it is a share of, so a larger share
    /// includes a smaller one.
    pub(super) fn resolve(
        &self,
        roster: &Roster,
        roles: &[&str],
        seed: u64,
        key: &str,
    ) -> Result<(AgentSet, Vec<String>), Problem> {
        let (mut ids, mut named_roles) = (Vec::new(), Vec::new());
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
                pool.shuffle(&mut random::stream(seed, "target", random::key(whole.trim())));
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
