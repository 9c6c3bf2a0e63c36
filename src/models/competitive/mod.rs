pub mod maxnet;
pub mod online;
pub mod outstar;
pub mod som;
