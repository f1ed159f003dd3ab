//! The cloud's part, which makes detectors for the edge servers to fetch.

use edgetwin_runtime::{Agent, AgentId, Context, Deferred, Fixed};
use serde::{Deserialize, Serialize};

use super::TrainedBy;
use super::server::ToServer;
use super::setup::{Setup, book};
use super::training::{Assemble, LearnAttacks, LearnNormal, Parameters};
use crate::federation::Global;

/// A detector, numbered by the federation's model in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Release {
    pub version: u64,
    pub detector: Deferred<Assemble>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToTrainer {
    /// The cloud's own training has ended.
    Trained(Deferred<LearnNormal>, Option<Deferred<LearnAttacks>>),
    Model(Global),
    /// A server that holds this version asks for a newer one.
    Fetch(Option<u64>),
    /// The release that this server asked for has been calibrated.
    Calibrated(AgentId, Release),
}

impl From<Global> for ToTrainer {
    fn from(model: Global) -> Self {
        ToTrainer::Model(model)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Detectors {
    anomaly: Option<Deferred<LearnNormal>>,
    pub newest: Option<Release>,
}

#[derive(Serialize, Deserialize)]
pub struct Trainer {
    setup: Fixed<Setup>,
    /// The federation's latest model, while the anomaly stage is still training.
    early: Option<Global>,
    /// The latest version whose calibration the CPU has been booked for.
    calibrated: Option<u64>,
}

impl Agent for Trainer {
    type Message = ToTrainer;
    type Disk = Detectors;

    fn start(&mut self, cx: &mut Context<Self>) {
        if cx.disk().anomaly.is_some() {
            return;
        }
        let normal = LearnNormal(self.setup.clone());
        let central = self.setup.settings.trained_by == TrainedBy::Cloud;
        let attacks = central.then(|| LearnAttacks(self.setup.clone()));
        let operations =
            normal.operations() + attacks.as_ref().map_or(0.0, LearnAttacks::operations);
        let takes = book(self.setup.fleet.cloud_cpu(), operations, cx);
        let trained = ToTrainer::Trained(cx.compute(normal), attacks.map(|job| cx.compute(job)));
        cx.after(takes, trained);
    }

    fn handle(&mut self, message: ToTrainer, cx: &mut Context<Self>) {
        match message {
            ToTrainer::Trained(anomaly, classifier) => {
                cx.sync().anomaly = Some(anomaly);
                if let Some(classifier) = classifier {
                    self.release(0, Parameters::Central(classifier), cx);
                } else if let Some(model) = self.early.take() {
                    self.handle(ToTrainer::Model(model), cx);
                }
            }
            ToTrainer::Model(model) if cx.disk().anomaly.is_none() => self.early = Some(model),
            ToTrainer::Model(model) => {
                self.release(model.version, Parameters::Federated(model.parameters), cx)
            }
            ToTrainer::Fetch(held) => self.calibrate_for_sender(held, cx),
            ToTrainer::Calibrated(server, release) => {
                let server = self.setup.servers.on(server).expect("only servers fetch");
                cx.send(server, ToServer::Release(release));
            }
        }
    }
}

impl Trainer {
    pub fn new(setup: Fixed<Setup>) -> Self {
        Trainer { setup, early: None, calibrated: None }
    }

    /// The job is left for whoever reads it, so a version that no server fetches costs nothing.
    fn release(&self, version: u64, classifier: Parameters, cx: &mut Context<Self>) {
        let anomaly = cx.disk().anomaly.clone().expect("the anomaly stage is trained first");
        let detector = cx.defer(Assemble { setup: self.setup.clone(), classifier, anomaly });
        cx.sync().newest = Some(Release { version, detector });
    }

    fn calibrate_for_sender(&mut self, held: Option<u64>, cx: &mut Context<Self>) {
        let newer = cx.disk().newest.clone().filter(|release| Some(release.version) > held);
        let Some(release) = newer else { return };
        let is_done = self.calibrated.replace(release.version) == Some(release.version);
        let operations = if is_done { 0.0 } else { Assemble::operations(&self.setup) };
        let takes = book(self.setup.fleet.cloud_cpu(), operations, cx);
        let server = cx.sender();
        cx.after(takes, ToTrainer::Calibrated(server, release));
    }
}
