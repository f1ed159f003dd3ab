//! One sample of a crowded map, in which every link still ends at its points.

use std::collections::{BTreeMap, BTreeSet};

use edgetwin_agents::figure::{Layer, Point, Shape};

use super::thin::sampled;

/// About how many points a map has, and how many other shapes each of its layers may have.
const MOST_SHAPES: usize = 700;
/// A layer keeps this many of its points however crowded the others are.
const FEWEST_POINTS: usize = 12;
/// How far a route of links is followed from a point of the sample.
const MOST_HOPS: usize = 64;

/// A position, as a key.
type Place = [u64; 2];

fn place(&(x, y): &Point) -> Place {
    [x.to_bits(), y.to_bits()]
}

/// The shapes that are drawn of each of `layers`.
pub fn sample<'a>(layers: &[&'a Layer]) -> Vec<Vec<&'a Shape>> {
    let points: Vec<Vec<Place>> = layers.iter().map(|layer| points_of(layer)).collect();
    let onward = layers.iter().flat_map(|layer| &layer.shapes).filter_map(|shape| match shape {
        Shape::Link(from, to) => Some((place(from), place(to))),
        _ => None,
    });
    let kept = kept_points(&points, &onward.collect());
    let all: BTreeSet<_> = points.iter().flatten().collect();
    let stays = |at: &Point| kept.contains(&place(at)) || !all.contains(&place(at));
    let of_layer = |layer: &&'a Layer| {
        let staying = layer.shapes.iter().filter(|shape| match shape {
            Shape::Point(at, _) => stays(at),
            Shape::Link(from, to) => stays(from) && stays(to),
            _ => true,
        });
        let (mut points, others): (Vec<_>, Vec<_>) =
            staying.partition(|shape| matches!(shape, Shape::Point(..)));
        // Points that stand in one place are kept or dropped together, so they need a bound too.
        points = sampled(&points, 2 * MOST_SHAPES).copied().collect();
        sampled(&others, 2 * MOST_SHAPES).copied().chain(points).collect()
    };
    layers.iter().map(of_layer).collect()
}

fn points_of(layer: &Layer) -> Vec<Place> {
    let points = layer.shapes.iter().filter_map(|shape| match shape {
        Shape::Point(at, _) => Some(place(at)),
        _ => None,
    });
    points.collect()
}

/// The same share of every layer's points, with the points that their routes lead through.
fn kept_points(layers: &[Vec<Place>], onward: &BTreeMap<Place, Place>) -> BTreeSet<Place> {
    let ends: BTreeSet<_> = onward.values().collect();
    // Links lead to servers and none leads on, and a map without all its servers would mislead.
    let holds_servers = |points: &[Place]| {
        points.iter().any(|at| ends.contains(at))
            && !points.iter().any(|at| onward.contains_key(at))
    };
    let (servers, others): (Vec<_>, Vec<_>) =
        layers.iter().partition(|points| holds_servers(points));
    let count: usize = others.iter().map(|points| points.len()).sum();
    let mut stride = count.div_ceil(MOST_SHAPES).max(1);
    loop {
        let chosen = others
            .iter()
            .flat_map(|points| sampled(points, (points.len() / stride).max(FEWEST_POINTS)));
        let routes = chosen.flat_map(|at| {
            std::iter::successors(Some(at), |at| onward.get(*at)).take(MOST_HOPS).copied()
        });
        let mut kept: BTreeSet<_> = routes.collect();
        if kept.len() <= 2 * MOST_SHAPES || stride > count {
            kept.extend(servers.iter().flat_map(|points| sampled(points, MOST_SHAPES)));
            return kept;
        }
        stride *= 2;
    }
}

#[cfg(test)]
mod tests {
    use edgetwin_agents::figure::Map;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 12, ..crate::report::seeded() })]

        #[test]
        fn every_link_ends_at_points_and_every_device_has_its_link(
            parents in prop::collection::vec(any::<prop::sample::Index>(), 3_000..6_000),
        ) {
            const SERVERS: usize = 40;
            let at = |node: usize| (node as f64, (node % 7) as f64);
            let point = |node| Shape::Point(at(node), String::new());
            let devices = (SERVERS..).zip(&parents).flat_map(|(node, parent)| {
                [Shape::Link(at(node), at(parent.index(node))), point(node)]
            });
            let map = Map::new().layer("servers", (0..SERVERS).map(point)).layer("devices", devices);
            let drawn = sample(&map.layers.iter().collect::<Vec<_>>());
            prop_assert_eq!(drawn[0].len(), SERVERS);
            let (links, points): (Vec<&Shape>, Vec<&Shape>) =
                drawn[1].iter().partition(|shape| matches!(shape, Shape::Link(..)));
            prop_assert!((100..=2 * MOST_SHAPES).contains(&points.len()));
            prop_assert_eq!(links.len(), points.len());
            for link in links {
                let Shape::Link(from, to) = link else { unreachable!() };
                for node in [from.0 as usize, to.0 as usize] {
                    prop_assert!(node < SERVERS || points.contains(&&point(node)));
                }
            }
        }
    }
}
