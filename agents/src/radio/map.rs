//! The terrain as shapes on a report's map.

use edgetwin_world::mobility::Point;

use super::{Peer, Terrain};
use crate::figure::{Map, Shape};

/// A map shows at most this many devices.
const MAPPED_DEVICES: usize = 1000;

impl Terrain {
    /// A device as a shape on a map.
    pub fn device_shape(&self, device: usize, time_s: f64) -> Shape {
        Shape::Point(on_map(self.device_at(device, time_s)), device.to_string())
    }

    /// A link as a shape on a map.
    pub fn link_shape(&self, device: usize, peer: Peer, time_s: f64) -> Shape {
        let there = self.place_of(peer, time_s);
        Shape::Link(on_map(self.device_at(device, time_s)), on_map(there))
    }

    /// A map of the area and its servers.
    pub fn map(&self) -> Map {
        let area = Shape::Rectangle(on_map(self.places.area.min), on_map(self.places.area.max));
        let server = |edge| Shape::Point(on_map(self.edge_at(edge)), format!("edge.{edge}"));
        Map::new().backdrop("area", [area]).layer("edge servers", (0..self.edges()).map(server))
    }

    pub(super) fn coverage_map(&self, time_s: f64) -> Map {
        let (mut served, mut unserved) = (Vec::new(), Vec::new());
        for device in 0..self.devices().min(MAPPED_DEVICES) {
            let shape = self.device_shape(device, time_s);
            match self.serving(device, time_s) {
                Some(edge) => {
                    served.extend([self.link_shape(device, Peer::Edge(edge), time_s), shape])
                }
                None => unserved.push(shape),
            }
        }
        let layers = [("covered devices", served), ("out of coverage", unserved)];
        let drawn = layers.into_iter().filter(|(_, shapes)| !shapes.is_empty());
        drawn.fold(self.map(), |map, (name, shapes)| map.layer(name, shapes))
    }
}

fn on_map(place: Point) -> (f64, f64) {
    (place.x, place.y)
}
