//! The `[[fault]]` tables of a scenario.

use std::fmt;
use std::sync::Arc;

pub use edgetwin_learn::aggregate::Attack;
use edgetwin_runtime::{Effect, Fault, Time, Trigger};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::quantity::{Duration, Seconds, Spread};
use super::{Problem, Stage, Target, is_role_of};

/// What a fault does.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum FaultKind {
    /// The agent loses its memory and timers, and restarts from its disk when the fault lifts.
    Crash,
    /// The agent panics, and is then treated as crashed.
    Panic,
    /// The agent handles nothing until the fault lifts, and then all that it missed.
    Pause,
    /// Its computing and sending take `factor` times longer, and the same energy.
    Slow,
    /// No message passes between the target and everyone else.
    Partition,
    /// Messages to or from it are lost at `rate`.
    Loss,
    /// Messages to or from it arrive twice at `rate`.
    Duplicate,
    /// Messages to or from it fail the receiver's frame check at `rate`.
    Corrupt,
    /// Messages to or from it are late `by` some time.
    Delay,
    /// A device sends harmful updates.
    Poison,
    /// A replica or a server lies.
    Byzantine,
    /// A device emits attack flows.
    Intrusion,
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// The [misbehaviour](edgetwin_runtime::Scope::misbehaviour) of a `poison` fault.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Poison {
    /// The attack.
    pub attack: Attack,
    /// Its strength, if the scenario gives one.
    pub scale: Option<f64>,
}

impl Poison {
    /// Its scale, or else its attack's usual one.
    pub(crate) fn strength(self) -> f32 {
        self.scale.map_or(self.attack.default_scale(), |scale| scale as f32)
    }
}

/// How a Byzantine agent lies; the [misbehaviour](edgetwin_runtime::Scope::misbehaviour) of a `byzantine` fault.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Behaviour {
    /// It hears everything and says nothing.
    Silent,
    /// A replica tells half of the others that each slot holds a no-op.
    Equivocate,
    /// A replica runs as two copies under one key, which different replicas hear.
    Twin,
    /// A replica makes half of its messages small, validly signed lies.
    Mutate,
}

/// The [misbehaviour](edgetwin_runtime::Scope::misbehaviour) of an `intrusion` fault.
#[derive(Clone, Copy, Debug)]
pub struct Intrusion;

/// One fault.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FaultSettings {
    /// What it does.
    pub kind: FaultKind,
    /// Whom it hits: "edge.1", "device.*", "device.0..9", "20% of device.*", "3 of device.*", "ledger.primary", or a list.
    pub target: Target,
    /// For a target such as "20% of device.*": faults with the same number hit the same agents. If omitted, it draws its own.
    pub draw: Option<u32>,
    /// When it begins; at the start if neither this nor `when` is given.
    pub at: Option<Duration>,
    /// It begins when this first holds, such as "federation.rounds >= 5".
    pub when: Option<String>,
    /// How long it lasts; to the end if omitted.
    #[serde(rename = "for")]
    pub lasts: Option<Duration>,
    /// For `slow`: how many times longer things take; 10 if omitted.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub factor: Option<f64>,
    /// For `partition`: the target still hears the others.
    pub one_way: Option<bool>,
    /// For `loss`, `duplicate` and `corrupt`: the share of messages hit; 0.1 if omitted.
    #[schemars(range(min = 0, max = 1))]
    pub rate: Option<f64>,
    /// For `delay`: by how long, where a range reorders messages; 100 ms if omitted.
    pub by: Option<Spread<Seconds>>,
    /// For `poison`: the attack; `sign-flip` if omitted.
    pub attack: Option<Attack>,
    /// For `poison`: the attack's strength.
    #[schemars(range(min = 0))]
    pub scale: Option<f64>,
    /// For `byzantine`: how it lies; `equivocate` if omitted.
    pub behaviour: Option<Behaviour>,
}

impl FaultSettings {
    /// A fault that lasts the whole run, with every other key at its default.
    pub fn new(kind: FaultKind, target: Target) -> Self {
        FaultSettings {
            kind,
            target,
            draw: None,
            at: None,
            when: None,
            lasts: None,
            factor: None,
            one_way: None,
            rate: None,
            by: None,
            attack: None,
            scale: None,
            behaviour: None,
        }
    }

    fn effect(&self) -> Effect {
        let rate = self.rate.unwrap_or(0.1);
        let by = self.by.unwrap_or_else(|| Spread::of("100 ms"));
        match self.kind {
            FaultKind::Crash => Effect::Crash,
            FaultKind::Panic => Effect::Panic,
            FaultKind::Pause => Effect::Pause,
            FaultKind::Slow => Effect::Slow(self.factor.unwrap_or(10.0)),
            FaultKind::Partition => Effect::Partition { one_way: self.one_way.unwrap_or(false) },
            FaultKind::Loss => Effect::Loss(rate),
            FaultKind::Duplicate => Effect::Duplicate(rate),
            FaultKind::Corrupt => Effect::Corrupt(rate),
            FaultKind::Delay => Effect::Delay(by.least.time(), by.most.time()),
            FaultKind::Poison => Effect::Behave(Arc::new(Poison {
                attack: self.attack.unwrap_or(Attack::SignFlip),
                scale: self.scale,
            })),
            FaultKind::Byzantine => {
                Effect::Behave(Arc::new(self.behaviour.unwrap_or(Behaviour::Equivocate)))
            }
            FaultKind::Intrusion => Effect::Behave(Arc::new(Intrusion)),
        }
    }

    fn check_keys(&self, key: &dyn Fn(&str) -> String) -> Result<(), Problem> {
        use FaultKind::*;
        let own_keys: [(&str, bool, &[FaultKind]); 7] = [
            ("factor", self.factor.is_some(), &[Slow]),
            ("one_way", self.one_way.is_some(), &[Partition]),
            ("rate", self.rate.is_some(), &[Loss, Duplicate, Corrupt]),
            ("by", self.by.is_some(), &[Delay]),
            ("attack", self.attack.is_some(), &[Poison]),
            ("scale", self.scale.is_some(), &[Poison]),
            ("behaviour", self.behaviour.is_some(), &[Byzantine]),
        ];
        if let Some((name, _, kinds)) =
            own_keys.iter().find(|(_, given, kinds)| *given && !kinds.contains(&self.kind))
        {
            let problem =
                Problem::new(key(name), format!("a `{}` fault has no `{name}`", self.kind));
            return Err(problem.help(format!("remove it, or use `kind = \"{}\"`", kinds[0])));
        }
        if self.lasts.is_some_and(|lasts| lasts.time() == Time::ZERO) {
            return Err(Problem::new(key("for"), "the fault lasts no time")
                .help("omit `for` to have it last to the end"));
        }
        Ok(())
    }

    /// The runtime's form of the scenario's `number`th fault, whose victims come from that `draw`.
    pub(super) fn resolve(
        &self,
        number: usize,
        draw: u32,
        stage: &Stage,
    ) -> Result<Fault, Problem> {
        let key = |name: &str| format!("fault.{number}.{name}");
        self.check_keys(&key)?;
        let trigger = match (self.at, &self.when) {
            (Some(_), Some(_)) => {
                return Err(Problem::new(key("when"), "a fault has `at` or `when`, not both"));
            }
            (at, None) => Trigger::At(at.map_or(Time::ZERO, Duration::time)),
            (None, Some(when)) => Trigger::When(stage.live_condition(when, &key("when"))?),
        };
        let roster = stage.cast.roster();
        let (targets, roles) =
            self.target.resolve(roster, &stage.roles, stage.cast.seed(), draw, &key("target"))?;
        let effect = self.effect();
        let lasts = self.lasts.map_or(Time::NEVER, Duration::time);
        let fault = Fault { effect, trigger, lasts, targets, roles };
        if matches!(fault.effect, Effect::Behave(_)) {
            self.check_acted_out(&fault, stage, &key("target"))?;
        }
        Ok(fault)
    }

    /// A misbehaviour can hit only the groups whose parts [act it out](Stage::allow).
    fn check_acted_out(&self, fault: &Fault, stage: &Stage, key: &str) -> Result<(), Problem> {
        let groups = stage.cast.roster().groups();
        let (able, unable): (Vec<_>, Vec<_>) =
            groups.partition(|&(_, group)| stage.allowed.contains(&(self.kind, group)));
        let hit = unable.into_iter().find(|&(name, group)| {
            fault.roles.iter().any(|role| is_role_of(role, name))
                || fault.targets.iter().any(|id| group.index_of(id).is_some())
        });
        let Some((name, _)) = hit else { return Ok(()) };
        let able: Vec<_> = able.into_iter().map(|(name, _)| name).collect();
        let problem =
            Problem::new(key, format!("`{name}` cannot have a `{}` fault here", self.kind));
        Err(problem.help(match self.kind {
            _ if !able.is_empty() => format!("it can hit: {}", able.join(", ")),
            FaultKind::Poison => "it needs a [federation] or [flower] section".to_owned(),
            FaultKind::Byzantine => "it needs a [ledger] section".to_owned(),
            _ => "it needs a [detection] section".to_owned(),
        }))
    }
}
