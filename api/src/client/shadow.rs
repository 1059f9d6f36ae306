use usher_replay::At;
use usher_replay::shadow::Shadow;

use super::{Client, Result};

impl Client {
    /// `admissions` is how many of the latest admissions to decide again.
    pub fn shadow(&self, at: Option<At>, admissions: Option<usize>) -> Result<Shadow> {
        self.get("/v1/shadow", &[("admissions", admissions)], at)
    }
}
