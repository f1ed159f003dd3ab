//! What a scenario offers to a fault search: its agents, its length, and how much harm it claims to survive.

use edgetwin_agents::scenario::{BuiltRun, FaultKind, is_role_of};
use edgetwin_runtime::{Effect, Group, Time};

pub(super) struct SearchSpace {
    pub groups: Vec<Targets>,
    /// How long the scenario runs as it is written, which sets the scale of the faults.
    pub span: Time,
    /// Delays stay well below the scenario's patience, since a late message outlives its fault.
    pub longest_delay: Time,
}

/// One group of agents.
pub(super) struct Targets {
    pub name: String,
    pub count: usize,
    /// Whether its agents are named with numbers, unlike `cloud`.
    pub numbered: bool,
    pub roles: Vec<&'static str>,
    /// How many of them a schedule may break for good, or make misbehave.
    pub lasting: usize,
    pub misbehaviours: Vec<FaultKind>,
}

impl SearchSpace {
    pub fn new(built: &BuiltRun, span: Time, beyond: bool) -> Self {
        let roster = built.cast.roster();
        let groups = roster.groups().filter(|(_, group)| group.count() > 0).map(|(name, group)| {
            let claims = built.tolerances.iter().filter(|claim| claim.group == group);
            let claimed = claims.clone().map(|claim| claim.lasting).min().unwrap_or(0);
            let mut misbehaviours: Vec<_> =
                claims.flat_map(|claim| claim.misbehaviours.iter().copied()).collect();
            misbehaviours.sort();
            misbehaviours.dedup();
            let lasting = if beyond {
                2 * claimed + 1
            } else {
                claimed.saturating_sub(spent(built, name, group))
            };
            Targets {
                name: name.to_owned(),
                count: group.count(),
                numbered: roster.name(group.id(0)) != name,
                roles: built.roles.iter().copied().filter(|role| is_role_of(role, name)).collect(),
                lasting: lasting.min(group.count()),
                misbehaviours,
            }
        });
        let span = span.max(Time::from_millis(1));
        SearchSpace {
            groups: groups.collect(),
            span,
            longest_delay: (span * 0.5).min(built.cast.stop.patience * 0.05),
        }
    }
}

/// How many of a group's agents the scenario's own faults already break for good or make misbehave.
fn spent(built: &BuiltRun, name: &str, group: Group) -> usize {
    let faults = built.cast.faults.iter();
    let lasting = faults
        .filter(|fault| fault.lasts == Time::NEVER || matches!(fault.effect, Effect::Behave(_)));
    let by_role = lasting
        .clone()
        .flat_map(|fault| &fault.roles)
        .filter(|role| is_role_of(role, name))
        .count();
    by_role
        + group.ids().filter(|id| lasting.clone().any(|fault| fault.targets.contains(*id))).count()
}
