use usher_engine::State;

use crate::Scope;
use crate::view::{Page, ReservationView};

/// All on one page. Like the usage of quota and nodes they are for every reader to see, but their names are not.
pub fn reservations(state: &State, scope: &Scope) -> Page<ReservationView> {
    let items = state.reservations().iter().map(|held| ReservationView::of(held, scope)).collect();
    Page { items, next: None, at: state.position().seq }
}
