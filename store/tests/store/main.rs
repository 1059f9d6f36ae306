mod crashes;
mod damage;
mod fixtures;
mod index;
mod log;
mod operations;
mod snapshots;
