//! Random fault schedules, in the manner of swarm testing: each draws its own mix of kinds first,
//! since a run with every kind of fault seldom goes deep into any.

use edgetwin_agents::scenario::quantity::Spread;
use edgetwin_agents::scenario::{Attack, Behaviour, FaultKind, FaultSettings, Target};
use edgetwin_runtime::{Stream, Time};
use rand::RngExt;
use rand::seq::{IndexedRandom, index};

use super::space::{SearchSpace, Targets};

/// The kinds of fault that the runtime can inflict on any agent.
const ANYONE: [FaultKind; 9] = {
    use FaultKind::*;
    [Crash, Panic, Pause, Slow, Partition, Loss, Duplicate, Corrupt, Delay]
};
const BEHAVIOURS: [Behaviour; 4] =
    [Behaviour::Silent, Behaviour::Equivocate, Behaviour::Twin, Behaviour::Mutate];
const ATTACKS: [Attack; 7] = {
    use Attack::*;
    [LabelFlip, SignFlip, Noise, Nan, Alie, Ipm, FreeRide]
};
const MOST_FAULTS: usize = 8;
/// A longer list of agents is written as a range.
const MOST_LISTED: usize = 8;

/// The kinds that the search space allows, of those `wanted`; of all, if none is named.
pub(super) fn kinds(space: &SearchSpace, wanted: &[FaultKind]) -> Vec<FaultKind> {
    let able = space.groups.iter().filter(|group| group.lasting > 0);
    let mut kinds: Vec<_> = ANYONE
        .into_iter()
        .chain(able.flat_map(|group| group.misbehaviours.iter().copied()))
        .collect();
    kinds.sort();
    kinds.dedup();
    kinds.retain(|kind| wanted.is_empty() || wanted.contains(kind));
    kinds
}

/// One schedule of faults of the given kinds, within what the search space tolerates.
pub(super) fn draw(
    space: &SearchSpace,
    kinds: &[FaultKind],
    mut rng: Stream,
) -> Vec<FaultSettings> {
    let mut mix: Vec<_> = kinds.iter().copied().filter(|_| rng.random()).collect();
    if mix.is_empty() {
        mix.extend(kinds.choose(&mut rng));
    }
    let culprits = space.groups.iter().map(|group| culprits(group, &mut rng)).collect();
    let mut generator = Generator { space, rng, culprits, moments: Vec::new() };

    // A misbehaviour in the mix always appears, as the other faults are what gives it its chances.
    let mut chosen: Vec<_> = mix.iter().copied().filter(|kind| !ANYONE.contains(kind)).collect();
    let count = generator.rng.random_range(1..=MOST_FAULTS);
    while chosen.len() < count {
        chosen.extend(mix.choose(&mut generator.rng));
    }
    let mut faults = Vec::from_iter(generator.storm(kinds));
    faults.extend(chosen.into_iter().map(|kind| generator.fault(kind)));
    faults.sort_by_key(|fault| fault.at.map(|at| at.time()));
    faults
}

/// The agents of a group that this schedule may harm for good. The first agents often have special
/// duties, such as leading and being next to lead, so half of the schedules pick those.
fn culprits(group: &Targets, rng: &mut Stream) -> Vec<usize> {
    let count = if rng.random() {
        group.lasting
    } else {
        rng.random_range(0..=group.lasting).max(group.lasting.min(1))
    };
    if count > MOST_LISTED || rng.random() {
        let first = rng.random_range(0..=1).min(group.count - count);
        return (first..first + count).collect();
    }
    index::sample(rng, group.count, count).into_vec()
}

struct Generator<'a> {
    space: &'a SearchSpace,
    rng: Stream,
    culprits: Vec<Vec<usize>>,
    /// When the faults so far begin and lift.
    moments: Vec<Time>,
}

impl Generator<'_> {
    /// Two schedules in five have a long spell of bad network on a whole group, in which recovery
    /// itself keeps failing part-way. The deepest bugs need several such failures in a row.
    fn storm(&mut self, kinds: &[FaultKind]) -> Option<FaultSettings> {
        let kind = *[FaultKind::Loss, FaultKind::Loss, FaultKind::Delay].choose(&mut self.rng)?;
        if !kinds.contains(&kind) || self.rng.random_ratio(3, 5) {
            return None;
        }
        let group = &self.space.groups[self.group_for(kind)];
        let span = self.space.span;
        let at = self.moment();
        let lasts = self.between(span * 2.0, span * 16.0);
        let mut fault = self.timed(kind, everyone(group), at, Some(lasts));
        fault.rate = fault.rate.and([0.3, 0.4, 0.5, 0.6].choose(&mut self.rng).copied());
        Some(fault)
    }

    fn group_for(&mut self, kind: FaultKind) -> usize {
        let groups = &self.space.groups;
        let misbehaves = !ANYONE.contains(&kind);
        let weight = |group: &Targets| match (misbehaves, group.lasting > 0) {
            (true, able) => u32::from(able && group.misbehaviours.contains(&kind)),
            // A group that makes a claim has a protocol to back it, and that is where bugs live.
            (false, claims) => 1 + 4 * u32::from(claims),
        };
        let places: Vec<_> = (0..groups.len()).collect();
        *places
            .choose_weighted(&mut self.rng, |place| weight(&groups[*place]))
            .expect("some group takes each kind")
    }

    fn fault(&mut self, kind: FaultKind) -> FaultSettings {
        let groups = &self.space.groups;
        let misbehaves = !ANYONE.contains(&kind);
        let place = self.group_for(kind);
        let for_good =
            groups[place].lasting > 0 && self.rng.random_ratio(if misbehaves { 4 } else { 1 }, 6);
        let target = if for_good || misbehaves {
            self.some_culprits(place)
        } else {
            self.anyone(&groups[place])
        };

        let at = if misbehaves && self.rng.random() { Time::ZERO } else { self.moment() };
        let lasts =
            (!for_good).then(|| self.between(self.space.span * 0.02, self.space.span * 4.0));
        self.timed(kind, target, at, lasts)
    }

    fn timed(
        &mut self,
        kind: FaultKind,
        target: Target,
        at: Time,
        lasts: Option<Time>,
    ) -> FaultSettings {
        self.moments.extend([at].into_iter().chain(lasts.map(|lasts| at + lasts)));
        let mut fault = FaultSettings {
            at: Some(at.into()),
            lasts: lasts.map(Into::into),
            ..FaultSettings::new(kind, target)
        };
        self.add_own_keys(&mut fault);
        fault
    }

    fn add_own_keys(&mut self, fault: &mut FaultSettings) {
        // An agent that is late for good holds up every round that waits for it, so it is less late.
        let longest_delay =
            self.space.longest_delay * if fault.lasts.is_none() { 0.1 } else { 1.0 };
        match fault.kind {
            FaultKind::Slow => fault.factor = [2.0, 5.0, 20.0].choose(&mut self.rng).copied(),
            FaultKind::Partition => fault.one_way = self.rng.random_ratio(1, 3).then_some(true),
            FaultKind::Loss | FaultKind::Corrupt | FaultKind::Duplicate => {
                fault.rate = [0.05, 0.2, 0.4, 0.5, 0.6, 0.8, 1.0].choose(&mut self.rng).copied();
            }
            FaultKind::Delay => {
                let most = self.between(longest_delay * 0.02, longest_delay);
                let least = if self.rng.random_ratio(1, 4) { most } else { Time::ZERO };
                fault.by = Some(Spread { least: least.into(), most: most.into() });
            }
            FaultKind::Byzantine => fault.behaviour = BEHAVIOURS.choose(&mut self.rng).copied(),
            FaultKind::Poison => fault.attack = ATTACKS.choose(&mut self.rng).copied(),
            FaultKind::Crash | FaultKind::Panic | FaultKind::Pause | FaultKind::Intrusion => {}
        }
    }

    /// Often soon after another fault begins or lifts, to strike while the system recovers.
    fn moment(&mut self) -> Time {
        let span = self.space.span;
        match self.moments.choose(&mut self.rng).copied() {
            Some(earlier) if self.rng.random() => {
                rounded(earlier + self.between(span * 0.005, span * 0.5), 4)
            }
            _ if self.rng.random_ratio(1, 8) => Time::ZERO,
            _ => rounded(span * self.rng.random::<f64>(), 3),
        }
    }

    /// Each order of magnitude is as likely as any other.
    fn between(&mut self, least: Time, most: Time) -> Time {
        let least = least.max(Time::from_micros(1));
        rounded(least * (most.secs() / least.secs()).powf(self.rng.random()), 2)
            .max(Time::from_micros(1))
    }

    fn some_culprits(&mut self, place: usize) -> Target {
        let group = &self.space.groups[place];
        let culprits = &self.culprits[place];
        let one = self.rng.random_range(0..culprits.len());
        name(group, if self.rng.random() { culprits } else { &culprits[one..=one] })
    }

    fn anyone(&mut self, group: &Targets) -> Target {
        let rng = &mut self.rng;
        let some = group.count.div_ceil(2);
        match rng.random_range(0..8) {
            0 | 1 => everyone(group),
            2 | 3 if some > MOST_LISTED => {
                Target::One(format!("{}% of {}.*", rng.random_range(1..=60), group.name))
            }
            2 | 3 => {
                let count = rng.random_range(some.min(2)..=some);
                name(group, &index::sample(rng, group.count, count).into_vec())
            }
            4 if !group.roles.is_empty() => {
                Target::One(group.roles[rng.random_range(0..group.roles.len())].to_owned())
            }
            _ => name(group, &[rng.random_range(0..group.count)]),
        }
    }
}

fn everyone(group: &Targets) -> Target {
    Target::One(format!("{}{}", group.name, if group.numbered { ".*" } else { "" }))
}

/// The target for these agents of a group. More than can be listed must be consecutive.
fn name(group: &Targets, indices: &[usize]) -> Target {
    let mut indices = indices.to_vec();
    indices.sort_unstable();
    let name = &group.name;
    match indices[..] {
        _ if !group.numbered => Target::One(name.clone()),
        [only] => Target::One(format!("{name}.{only}")),
        [first, .., last] if last - first + 1 == indices.len() => {
            Target::One(format!("{name}.{first}..{last}"))
        }
        _ => Target::Several(indices.iter().map(|index| format!("{name}.{index}")).collect()),
    }
}

/// Cut to so many significant digits, so that a saved scenario is easy to read.
pub(super) fn rounded(time: Time, digits: u32) -> Time {
    let unit = 10_u64.pow((time.nanos().max(1).ilog10() + 1).saturating_sub(digits));
    Time::from_nanos(time.nanos() / unit * unit)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use edgetwin_runtime::{Effect, random};

    use super::*;
    use crate::Edgetwin;

    #[test]
    fn schedules_are_valid_and_harm_at_most_f_replicas_and_no_client_for_good() {
        let edgetwin = Edgetwin::new();
        for (nodes, tolerated) in [(1, 0), (4, 1), (7, 2), (40, 13)] {
            let mut scenario =
                edgetwin.load("ledger", &[format!("ledger.nodes={nodes}")]).unwrap().scenario;
            let space =
                SearchSpace::new(&edgetwin.build(&scenario).unwrap(), Time::from_secs(2.0), false);
            let mut most = 0;
            for run in 0..300 {
                scenario.header.faults =
                    draw(&space, &kinds(&space, &[]), random::stream(1, "test", run));
                let cast = edgetwin.build(&scenario).unwrap().cast;
                let lasting = cast.faults.iter().filter(|fault| {
                    fault.lasts == Time::NEVER || matches!(fault.effect, Effect::Behave(_))
                });
                assert!(lasting.clone().all(|fault| fault.roles.is_empty()));
                let harmed: BTreeSet<_> = lasting.flat_map(|fault| fault.targets.iter()).collect();
                assert!(harmed.iter().all(|id| cast.roster().name(*id).starts_with("ledger.")));
                most = most.max(harmed.len());
            }
            assert_eq!(most, tolerated);
        }
    }
}
