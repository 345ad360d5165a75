//! A loopback proxy that breaks connections on purpose.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Cut,
    /// Says nothing more, and keeps the client's connection open.
    Stall,
}

#[derive(Default)]
struct Plan {
    target: u16,
    /// Faults to come, last first, each after so many more bytes from the server.
    faults: Vec<(usize, Fault)>,
    closed: bool,
}

pub struct Proxy {
    pub port: u16,
    plan: Arc<Mutex<Plan>>,
}

impl Proxy {
    pub fn start(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self {
            port: listener.local_addr().unwrap().port(),
            plan: Arc::new(Mutex::new(Plan { target, ..Plan::default() })),
        };
        let plan = proxy.plan.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !plan.lock().unwrap().closed) {
                let plan = plan.clone();
                thread::spawn(move || relay(client, &plan));
            }
        });
        proxy
    }

    pub fn url(&self) -> String {
        format!("mysql://root@127.0.0.1:{}?ssl-mode=disabled", self.port)
    }

    /// Sends new connections to another loopback port.
    pub fn point_at(&self, target: u16) {
        self.plan.lock().unwrap().target = target;
    }

    pub fn inject(&self, faults: &[(usize, Fault)]) {
        self.plan.lock().unwrap().faults = faults.iter().rev().copied().collect();
    }

    pub fn faults_left(&self) -> usize {
        self.plan.lock().unwrap().faults.len()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.plan.lock().unwrap().closed = true;
        _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn relay(mut client: TcpStream, plan: &Mutex<Plan>) -> io::Result<()> {
    let target = plan.lock().unwrap().target;
    let mut server = TcpStream::connect(("127.0.0.1", target))?;
    let (mut requests, mut to_server) = (client.try_clone()?, server.try_clone()?);
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    thread::spawn(move || (io::copy(&mut requests, &mut to_server), to_server.shutdown(Shutdown::Both)));
    let mut buffer = vec![0; 1 << 16];
    while let Ok(len @ 1..) = server.read(&mut buffer) {
        let mut plan = plan.lock().unwrap();
        let fault = plan.faults.pop_if(|(left, _)| *left < len);
        plan.faults.last_mut().into_iter().for_each(|(left, _)| *left -= if fault.is_some() { 0 } else { len });
        drop(plan);
        client.write_all(&buffer[..fault.map_or(len, |(left, _)| left)])?;
        match fault {
            Some((_, Fault::Stall)) => return Ok(()),
            Some((_, Fault::Cut)) => break,
            None => {}
        }
    }
    client.shutdown(Shutdown::Both)
}
