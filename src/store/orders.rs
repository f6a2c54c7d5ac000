//! The orders that other processes leave for a run's engine, and the engine's replies.
//!
//! An order is a row in `orders` until it has a reply. The reply is a row in `order_replies` until
//! its sender has read it.

use rusqlite::{Connection, OptionalExtension, params};

use super::database::{Store, to_json};
use crate::base::error::{Error, Result};
use crate::model::{Order, OrderId, OrderReply};

/// The first release lacks this table and ignores it. So it is made on first use, and needs no new
/// format version.
const REPLIES_TABLE: &str = "
    CREATE TABLE IF NOT EXISTS order_replies
    (number INTEGER PRIMARY KEY, run TEXT NOT NULL, body TEXT NOT NULL)
";

/// An order that has no reply yet.
pub struct WaitingOrder {
    pub id: OrderId,
    /// None for an order that this version of flow does not know.
    pub order: Option<Order>,
}

/// How far an order has come, as its sender sees it.
#[derive(Debug, PartialEq)]
pub enum OrderProgress {
    Waiting,
    Replied(OrderReply),
    /// An engine of the first release took it. Those engines give no replies.
    TakenWithoutReply,
}

impl Store {
    pub fn send_order(&self, run: &str, order: &Order) -> Result<OrderId> {
        self.connection.execute(REPLIES_TABLE, [])?;
        self.connection.execute(
            "INSERT INTO orders (run, body) VALUES (?, ?)",
            params![run, to_json(order)?],
        )?;
        Ok(OrderId(self.connection.last_insert_rowid()))
    }

    /// For the sender of an order. A reply is given only once, and is then deleted.
    pub fn order_progress(&self, id: OrderId) -> Result<OrderProgress> {
        let mut find_order = self
            .connection
            .prepare_cached("SELECT 1 FROM orders WHERE number = ?")?;
        if find_order.exists([id.0])? {
            return Ok(OrderProgress::Waiting);
        }
        let find_reply = "SELECT body FROM order_replies WHERE number = ?";
        let body: Option<String> = self
            .connection
            .query_row(find_reply, [id.0], |row| row.get(0))
            .optional()?;
        let Some(body) = body else {
            return Ok(OrderProgress::TakenWithoutReply);
        };
        // A reply that cannot be deleted, as on a full disk, goes when its run is forgotten.
        let delete_reply = "DELETE FROM order_replies WHERE number = ?";
        let _ = self.connection.execute(delete_reply, [id.0]);
        let reply = serde_json::from_str(&body)
            .map_err(|error| Error::caused_by("cannot read the engine's reply", error))?;
        Ok(OrderProgress::Replied(reply))
    }

    /// The run's waiting orders that were sent after `last_seen`, oldest first.
    ///
    /// This only reads, so an idle engine can call it ten times a second without holding up other
    /// writers.
    pub fn orders_after(&self, run: &str, last_seen: Option<OrderId>) -> Result<Vec<WaitingOrder>> {
        let mut query = self.connection.prepare_cached(
            "SELECT number, body FROM orders WHERE run = ? AND number > ? ORDER BY number",
        )?;
        let after = last_seen.map_or(0, |id| id.0);
        let orders = query.query_map(params![run, after], |row| {
            let body = row.get_ref(1)?.as_bytes().unwrap_or_default();
            Ok(WaitingOrder {
                id: OrderId(row.get(0)?),
                order: serde_json::from_slice(body).ok(),
            })
        })?;
        Ok(orders.collect::<Result<_, _>>()?)
    }

    /// Replaces the order with its reply in one transaction, so that its sender always finds one of
    /// the two.
    pub fn reply_to_order(&self, id: OrderId, reply: &OrderReply) -> Result<()> {
        let transaction = self.begin(true)?;
        transaction.execute(REPLIES_TABLE, [])?;
        transaction.execute(
            "INSERT INTO order_replies SELECT number, run, ?2 FROM orders WHERE number = ?1",
            params![id.0, to_json(reply)?],
        )?;
        transaction.execute("DELETE FROM orders WHERE number = ?", [id.0])?;
        Ok(transaction.commit()?)
    }

    /// Tells the sender of each waiting order that the engine is gone. The caller must hold the
    /// run's lock.
    pub fn discard_orders(&self, run: &str) -> Result<()> {
        for waiting in self.orders_after(run, None)? {
            self.reply_to_order(waiting.id, &OrderReply::EngineGone)?;
        }
        Ok(())
    }
}

/// Deletes the orders and the unread replies of a run that is being forgotten.
pub(super) fn forget_orders(connection: &Connection, run: &str) -> Result<()> {
    connection.execute(REPLIES_TABLE, [])?;
    connection.execute("DELETE FROM orders WHERE run = ?", [run])?;
    connection.execute("DELETE FROM order_replies WHERE run = ?", [run])?;
    Ok(())
}
