//! A robot, which downloads the shared model, transfers it, learns in its arena and uploads the result.

use edgetwin_learn::rl::{Dqn, Episode, Policy};
use edgetwin_runtime::{Address, Agent, Context, Deferred, Fixed, Shared, codec};
use edgetwin_world::arena::OBSERVATIONS;
use serde::{Deserialize, Serialize};

use super::NAME;
use super::knowledge::{Edition, ToKnowledge};
use super::lesson::Lesson;
use super::metrics::{
    EVALUATION, EXPERIENCE_BYTES, KNOWLEDGE_BYTES, PRETRAINING, STEPS, SUCCESS, TO_TARGET,
};
use super::navigation::Navigation;
use super::plan::Plan;
use crate::a3c::{Exam, Order, Trained};
use crate::fleet::Cpu;

/// An observation and a reward in 32-bit floats, and an action in a byte.
const STEP_BYTES: u64 = 4 * (OBSERVATIONS as u64 + 1) + 1;
/// The length of an episode for which an evaluation books the CPU.
const TYPICAL_EPISODE_STEPS: u64 = 100;
/// The most steps between evaluations, and so the most that a crash undoes.
const LONGEST_GAP: u64 = 10_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum ToRobot {
    /// The knowledge base's answer to a download.
    Model(Option<Edition>),
    /// Its answer to an upload.
    Stored,
    AskAgain,
    UploadAgain,
    /// The DQN has had its time on the CPU.
    Practised(Deferred<Lesson>),
    /// The A3C workers have taken their steps.
    Trained(Trained),
    Examined(Deferred<Exam<Fixed<Navigation>>>),
}

impl From<Trained> for ToRobot {
    fn from(trained: Trained) -> Self {
        ToRobot::Trained(trained)
    }
}

/// What a robot has achieved, saved after each stretch of learning.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Record {
    /// How many robots' knowledge it downloaded, once it has.
    pub advisers: Option<usize>,
    latest: Option<Shared<Policy>>,
    /// The DQN's replay memory and optimiser.
    lesson: Option<Deferred<Lesson>>,
    steps: u64,
    /// The steps and the success rate at each evaluation.
    pub curve: Vec<(u64, f64)>,
    /// The last of the policies that evaluated highest.
    pub best: Option<Shared<Policy>>,
    stored: bool,
}

impl Record {
    /// The highest success rate so far.
    fn peak(&self) -> Option<f64> {
        self.curve.iter().map(|(_, rate)| *rate).reduce(f64::max)
    }
}

/// How a robot reaches its own parameter server.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct CrewLine {
    pub orders: Address<Order<Fixed<Navigation>>>,
    pub reply: Address<Trained>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Robot {
    plan: Fixed<Plan>,
    cpu: Cpu,
    knowledge: Address<ToKnowledge>,
    crew: Option<CrewLine>,
    /// What the knowledge base has yet to answer.
    awaiting: Option<String>,
}

impl Agent for Robot {
    type Message = ToRobot;
    type Disk = Record;

    fn start(&mut self, cx: &mut Context<Self>) {
        self.carry_on(cx);
    }

    fn handle(&mut self, message: ToRobot, cx: &mut Context<Self>) {
        let has_begun = cx.disk().latest.is_some();
        match message {
            ToRobot::Model(_) | ToRobot::AskAgain if has_begun => return,
            ToRobot::AskAgain | ToRobot::UploadAgain => {}
            ToRobot::Model(edition) => self.transfer(edition, cx),
            ToRobot::Practised(lesson) => {
                let (dqn, _) = lesson.get();
                self.save(Shared::new(dqn.policy().clone()), dqn.steps(), cx);
                cx.sync().lesson = Some(lesson);
            }
            ToRobot::Trained(Trained { policy, steps, .. }) => self.save(policy, steps, cx),
            ToRobot::Examined(exam) => self.note(exam.get().success_rate, cx),
            ToRobot::Stored => cx.sync().stored = true,
        }
        self.carry_on(cx);
    }

    fn waiting_for(&self) -> Option<String> {
        self.awaiting.clone()
    }
}

impl Robot {
    pub fn new(
        plan: Fixed<Plan>,
        cpu: Cpu,
        knowledge: Address<ToKnowledge>,
        crew: Option<CrewLine>,
    ) -> Self {
        Robot { plan, cpu, knowledge, crew, awaiting: None }
    }

    /// Begins whatever the record shows to be next, which is also how a robot recovers from a crash.
    fn carry_on(&mut self, cx: &mut Context<Self>) {
        self.awaiting = None;
        let Record { latest, steps, curve, stored, .. } = cx.disk();
        match latest.clone() {
            None => self.download(cx),
            Some(policy) if curve.last().is_none_or(|(at, _)| at < steps) => {
                self.examine(policy, cx)
            }
            Some(policy) if *steps < self.plan.settings.budget() => self.learn(policy, cx),
            Some(_) if !stored => self.upload(cx),
            Some(_) => {}
        }
    }

    fn download(&mut self, cx: &mut Context<Self>) {
        let is_patient =
            cx.index() == self.plan.newcomer() && cx.now() < self.plan.settings.wait.time();
        if is_patient {
            // This wait has an end of its own, so it is no stall.
            cx.progress(NAME);
        }
        let advisers = if is_patient { self.plan.newcomer() } else { 0 };
        let download = ToKnowledge::Download { advisers, reply: cx.me() };
        cx.send(self.knowledge, download);
        cx.after(self.plan.settings.machines.timeout.time(), ToRobot::AskAgain);
        self.awaiting = Some("the shared model".into());
    }

    fn transfer(&self, edition: Option<Edition>, cx: &mut Context<Self>) {
        let shared = edition.as_ref().map(|edition| &*edition.policy);
        let policy = self.plan.transfer(cx.index(), shared, &mut cx.rng("weights"));
        let record = cx.sync();
        record.advisers = Some(edition.map_or(0, |edition| edition.advisers));
        record.latest = Some(Shared::new(policy));
    }

    fn examine(&self, policy: Shared<Policy>, cx: &mut Context<Self>) {
        let episodes = self.plan.settings.episodes;
        let takes = self
            .cpu
            .run((policy.scorer.operations() * TYPICAL_EPISODE_STEPS) as f64 * episodes as f64, cx);
        let exam = Exam {
            environment: self.plan.arena_of(cx.index()),
            policy,
            episodes,
            rng: cx.rng("exam"),
        };
        let exam = cx.compute(exam);
        cx.after(takes, ToRobot::Examined(exam));
    }

    fn is_short_of_target(&self, cx: &Context<Self>) -> bool {
        cx.index() == self.plan.newcomer()
            && cx.disk().peak() < Some(self.plan.settings.target_rate())
    }

    fn note(&self, success_rate: f64, cx: &mut Context<Self>) {
        if self.is_short_of_target(cx) && success_rate >= self.plan.settings.target_rate() {
            let steps = cx.disk().steps;
            cx.record(TO_TARGET, steps as f64);
        }
        cx.record(EVALUATION, success_rate);
        if cx.index() == self.plan.newcomer() {
            cx.record(SUCCESS, success_rate);
        }
        let record = cx.sync();
        if Some(success_rate) >= record.peak() {
            record.best = record.latest.clone();
        }
        record.curve.push((record.steps, success_rate));
    }

    fn learn(&self, policy: Shared<Policy>, cx: &mut Context<Self>) {
        let (settings, arena, done) =
            (&self.plan.settings, self.plan.arena_of(cx.index()), cx.disk().steps);
        let gap = if self.is_short_of_target(cx) { done / 10 } else { done };
        let steps = gap
            .min(settings.budget() / 5)
            .min(LONGEST_GAP)
            .max(settings.evaluate_every)
            .min(settings.budget() - done);
        if let Some(CrewLine { orders, reply }) = self.crew {
            let (rule, until) = (settings.a3c, done + steps);
            return cx.send(
                orders,
                Order { course: 0, environment: arena, rule, policy, steps: done, until, reply },
            );
        }
        // A step is scored to act. An update scores each transition twice and takes one gradient.
        let passes = 1.0 + 4.0 * settings.dqn.batch as f64 / settings.dqn.update_every as f64;
        let cycles = passes * policy.scorer.operations() as f64;
        // A large network takes shorter lessons, lest one be mistaken for a stall.
        let steps = steps
            .min((self.plan.patience.secs() / 4.0 * self.cpu.hz / cycles).ceil().max(1.0) as u64);
        let takes = self.cpu.run(steps as f64 * cycles, cx);
        let mut rng = cx.rng("lesson");
        let from = match &cx.disk().lesson {
            Some(lesson) => lesson.get().clone(),
            None => {
                (Dqn::new(Policy::clone(&policy), settings.dqn), Episode::new(&*arena, &mut rng))
            }
        };
        let lesson = cx.compute(Lesson { arena, from, steps, rng });
        cx.after(takes, ToRobot::Practised(lesson));
    }

    fn save(&self, policy: Shared<Policy>, steps: u64, cx: &mut Context<Self>) {
        if policy.is_broken() {
            cx.fail(
                "divergence",
                "a robot's weights are no longer finite; lower `robots.dqn.learning_rate`",
            );
        }
        let taken = steps - cx.disk().steps;
        let counter = if cx.index() == self.plan.newcomer() { STEPS } else { PRETRAINING };
        cx.record(counter, taken as f64);
        cx.record(EXPERIENCE_BYTES, (taken * STEP_BYTES) as f64);
        cx.progress(NAME);
        let record = cx.sync();
        (record.latest, record.steps) = (Some(policy), steps);
    }

    fn upload(&mut self, cx: &mut Context<Self>) {
        let Policy { scorer, weights } =
            cx.disk().best.as_deref().expect("learning begins with an evaluation");
        let policy = Shared::new(Policy { scorer: scorer.for_acting(), weights: weights.clone() });
        cx.record(KNOWLEDGE_BYTES, codec::wire_bytes(&policy) as f64);
        let upload = ToKnowledge::Upload { robot: cx.index(), policy, reply: cx.me() };
        cx.send(self.knowledge, upload);
        cx.after(self.plan.settings.machines.timeout.time(), ToRobot::UploadAgain);
        self.awaiting = Some("the knowledge base to store its upload".into());
    }
}
