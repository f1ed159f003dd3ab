//! Measured signal strengths, played back over time.

/// One measurement of one link.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    /// When it was taken, from any origin.
    pub time_s: f64,
    /// The link, counted from 0.
    pub link: usize,
    /// The received strength.
    pub dbm: f32,
}

/// Tracks of measurements laid end to end, which start again after the last.
#[derive(Clone, Debug, Default)]
pub struct Recording {
    tracks: Vec<Track>,
    length_s: f64,
}

#[derive(Clone, Debug)]
struct Track {
    start_s: f64,
    /// Each link's readings in order, timed from the track's first.
    links: Vec<Vec<(f64, f32)>>,
}

impl Recording {
    /// Adds a track after the others. Its readings may come in any order; of a link's readings at
    /// one time, the strongest counts.
    pub fn append(&mut self, readings: &[Reading]) {
        let times = readings.iter().map(|reading| reading.time_s);
        let (Some(first), Some(last)) = (times.clone().reduce(f64::min), times.reduce(f64::max))
        else {
            return;
        };
        let mut links = Vec::new();
        for reading in readings {
            links.resize(links.len().max(reading.link + 1), Vec::new());
            links[reading.link].push((reading.time_s - first, reading.dbm));
        }
        for link in &mut links {
            link.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        }
        self.tracks.push(Track { start_s: self.length_s, links });
        self.length_s += last - first;
    }

    /// The length of all the tracks.
    pub fn length_s(&self) -> f64 {
        self.length_s
    }

    /// The latest reading of `link` in the track that plays at `time_s`, unless it is more than
    /// `stale_s` old. It never looks ahead.
    pub fn at(&self, link: usize, time_s: f64, stale_s: f64) -> Option<f32> {
        let time_s = time_s % self.length_s;
        let track = &self.tracks
            [self.tracks.partition_point(|track| track.start_s <= time_s).checked_sub(1)?];
        let readings = track.links.get(link)?;
        let time_s = time_s - track.start_s;
        let (taken_s, dbm) =
            readings[readings.partition_point(|reading| reading.0 <= time_s).checked_sub(1)?];
        (time_s - taken_s <= stale_s).then_some(dbm)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reading_holds_until_it_is_stale_or_its_track_ends() {
        let reading = |time_s, link, dbm| Reading { time_s, link, dbm };
        let mut recording = Recording::default();
        assert_eq!(recording.at(0, 1.0, 2.0), None);
        recording.append(&[
            reading(1004.0, 0, -60.0),
            reading(1000.0, 0, -70.0),
            reading(1005.0, 1, -50.0),
        ]);
        recording.append(&[reading(0.0, 1, -80.0), reading(3.0, 1, -81.0)]);
        assert_eq!(recording.length_s(), 8.0);
        let first_link = [0.0, 1.9, 3.9, 4.5, 5.5, 8.5].map(|time_s| recording.at(0, time_s, 2.0));
        assert_eq!(first_link, [Some(-70.0), Some(-70.0), None, Some(-60.0), None, Some(-70.0)]);
        assert_eq!([4.9, 5.5].map(|time_s| recording.at(1, time_s, 2.0)), [None, Some(-80.0)]);
    }
}
