//! The terrain as shapes on a report's map.

use edgetwin_world::mobility::Point;

use super::{Peer, Terrain};
use crate::figure::{Figure, Map, Shape};

/// The map of coverage shows at most this many devices, since finding each one's server takes time.
const MAPPED_DEVICES: usize = 600;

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

    pub(super) fn coverage(&self, time_s: f64) -> Figure {
        let mut served = Vec::new();
        let mut unserved = Vec::new();
        let mapped = (0..self.devices()).step_by(self.devices().div_ceil(MAPPED_DEVICES).max(1));
        for device in mapped.clone() {
            let shape = self.device_shape(device, time_s);
            match self.serving(device, time_s) {
                Some(edge) => {
                    served.extend([self.link_shape(device, Peer::Edge(edge), time_s), shape])
                }
                None => unserved.push(shape),
            }
        }
        let mut map =
            self.map().layer("covered devices", served).layer("out of coverage", unserved);
        // The servers go on top of the many links that end at them.
        map.layers[1..].rotate_left(1);
        Figure::new("Radio", "Coverage", map)
            .caption("Each device's strongest server when the run ended.")
            .showing(mapped.len(), self.devices(), "devices, spread evenly")
    }
}

fn on_map(place: Point) -> (f64, f64) {
    (place.x, place.y)
}
