//! A Flower app's code, through `edgetwin._flower`.

use std::sync::{Arc, Mutex};

use edgetwin::agents::flower::{
    self, Answer, Content, Header, Host, Launch, News, Request, Response, Step, Wait,
};
use edgetwin::runtime::Time;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

use crate::bridge::{self, Closing};

/// A [`Header`] as Python has it.
type Fields = (u64, u32, String, String, u64, u64);

/// The way to any app. Its processes end with the command, though a job may still hold the app.
pub fn host() -> Host {
    let loaded = Mutex::new(Vec::new());
    Host(Box::new(move |project| {
        bridge::call(|py| {
            let parts = (project.folder.as_os_str(), &project.server, &project.client);
            let app = py.import("edgetwin._flower")?.call_method1("App", parts)?;
            let uses_pytorch = app.getattr("uses_pytorch")?.extract()?;
            let closing = Closing(app.clone().unbind());
            loaded.lock().expect("nothing panics under this lock").push(closing);
            Ok(Arc::new(App { app: app.unbind(), uses_pytorch }) as _)
        })
    }))
}

struct App {
    app: Py<PyAny>,
    uses_pytorch: bool,
}

fn launch_fields(launch: &Launch) -> (&str, usize, bool) {
    (&launch.config, launch.nodes, launch.counts_layers)
}

fn content(bytes: PyBackedBytes) -> Content {
    bytes[..].into()
}

fn response(fields: &Bound<PyAny>) -> PyResult<Response> {
    let (reply, state, traceback, (multiply_adds, examples, parameters), slept, output) =
        fields.extract()?;
    Ok(Response {
        reply: content(reply),
        state: content(state),
        traceback,
        multiply_adds,
        examples,
        parameters,
        slept: Time::from_nanos(slept),
        output,
    })
}

impl flower::App for App {
    fn uses_pytorch(&self) -> bool {
        self.uses_pytorch
    }

    fn serve(
        &self,
        launch: &Launch,
        seed: u64,
        first_id: u64,
    ) -> Result<Box<dyn flower::Server>, String> {
        let start = (launch_fields(launch), seed, first_id);
        let server = bridge::call(|py| self.app.call_method1(py, "serve", start))?;
        Ok(Box::new(Server(Closing(server))))
    }

    fn call(&self, launch: &Launch, requests: &[Request]) -> Result<Vec<Response>, String> {
        bridge::call(|py| {
            let mut arguments = Vec::new();
            // One object for equal contents in a row is sent to the worker once.
            for alike in requests.chunk_by(|a, b| a.content == b.content) {
                let sent = PyBytes::new(py, &alike[0].content);
                for Request { header, state, seed, .. } in alike {
                    let Header { id, node, message_type, group_id, created, expires } = header;
                    let fields =
                        (id, node, message_type, group_id, created.nanos(), expires.nanos());
                    arguments.push((fields, sent.clone(), &state[..], seed));
                }
            }
            let responses =
                self.app.bind(py).call_method1("call", (launch_fields(launch), arguments))?;
            responses.try_iter()?.map(|one| response(&one?)).collect()
        })
    }

    fn tamper(
        &self,
        sent: &Content,
        reply: &Content,
        forge: &mut (dyn FnMut(&mut [f32]) + Send),
    ) -> Result<Content, String> {
        bridge::call(|py| {
            let app = self.app.bind(py);
            let mut delta =
                bridge::from_array(&app.call_method1("delta", (&sent[..], &reply[..]))?)?;
            forge(&mut delta);
            let arguments = (&sent[..], &reply[..], bridge::to_array(py, &delta)?);
            Ok(content(app.call_method1("with_delta", arguments)?.extract()?))
        })
    }
}

struct Server(Closing);

impl flower::Server for Server {
    fn step(&mut self, now: Time, news: News) -> Result<Step, String> {
        bridge::call(|py| {
            let answers = news.answers.iter().map(|(id, answer)| match answer {
                Answer::Reply(reply) => (id, &reply[..]).into_py_any(py),
                lost => (id, matches!(lost, Answer::NodeUnavailable)).into_py_any(py),
            });
            let arguments =
                ("step", now.nanos(), news.nodes, answers.collect::<PyResult<Vec<_>>>()?);
            let (messages, contents, metrics, output, wait): (Vec<_>, Vec<_>, _, _, Option<_>) =
                self.0.0.call_method1(py, "ask", arguments)?.extract(py)?;
            let contents: Vec<Content> = contents.into_iter().map(content).collect();
            let message =
                |(fields, place): (Fields, usize)| (header(fields), contents[place].clone());
            Ok(Step {
                messages: messages.into_iter().map(message).collect(),
                metrics,
                output,
                wait: wait.map(|(until, answers, nodes)| Wait {
                    until: Time::from_nanos(until),
                    answers,
                    nodes,
                }),
            })
        })
    }

    fn waiting_for(&self) -> Result<String, String> {
        bridge::call(|py| self.0.0.call_method1(py, "ask", ("waiting_for",))?.extract(py))
    }

    fn model(&self) -> Result<Option<Vec<u8>>, String> {
        bridge::call(|py| self.0.0.call_method1(py, "ask", ("model",))?.extract(py))
    }
}

fn header((id, node, message_type, group_id, created, expires): Fields) -> Header {
    let created = Time::from_nanos(created);
    Header { id, node, message_type, group_id, created, expires: Time::from_nanos(expires) }
}
