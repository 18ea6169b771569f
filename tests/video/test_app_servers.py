"""`tare app` with RTSP, MQTT and Kafka, against servers and clients that run on loopback."""

import contextlib
import ctypes
import json
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.video import apps
from tests.video.apps import H264, on, records_in, wait_for
from tests.video.samples import still, write_config

pytestmark = pytest.mark.usefixtures("gst")
PASSWORD = "opensesame"


def program(name):
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    return path or pytest.skip(f"no {name}: run `scripts/install video-tests`")


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def listeners(port):
    """The addresses that listen on it, as the kernel writes them."""
    tables = "".join(path.read_text() for path in Path("/proc/net").glob("tcp*"))
    return re.findall(rf"(\w+):{port:04X} 0+:0000 0A", tables)


@contextlib.contextmanager
def started(*command, **options):
    with subprocess.Popen([str(word) for word in command], **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(("codec", "transport"), [(1, "tcp"), (1, "udp"), (3, "tcp")])
def test_rtsp_clients_come_and_go(tare, gst, app, clip, codec, transport):
    config = app(
        source0=on(uri=clip),
        streammux={"width": 128, "height": 96},
        sink0=on(type=4, rtsp_port=0, codec=codec, iframeinterval=5),
        tests={"file_loop": 1},
    )
    with apps.running(tare, gst, config) as application:
        application.wait_frames(1)
        uri, port = re.search(
            r"(rtsp://\S+:(\d+)/ds-test) on loopback", application.errors()
        ).groups()
        assert listeners(int(port)) == ["0100007F"]
        client = f"rtspsrc location={uri} protocols={transport} latency=50 ! decodebin"
        sizes = []
        for _ in range(4):
            frame = gst.first_frame(client, 128, 96).astype(int)
            assert np.abs(frame[20, 20] - [255, 0, 0]).max() < 30
            sizes.append(application.anonymous_kib())
        assert sizes[-1] < sizes[1] + 600
        application.stop()


def test_a_camera_that_comes_back_goes_on_in_time(tare, gst, app, tmp_path, picture, rtsp_camera):
    """Each connection ends after ten frames. The camera takes any password."""
    uri = rtsp_camera(f"{still(picture, 10)} ! {H264} ! rtph264pay name=pay0")
    uri = uri.replace("://", f"://admin:{PASSWORD}@")
    source = on(type=4, uri=uri, select_rtp_protocol=4, latency=20, rtsp_reconnect_interval_sec=1)
    with apps.running(tare, gst, app(source0=source)) as application:
        wait_for(lambda: "tried again" in application.errors())
        application.wait_frames(2)
        application.stop()
        assert PASSWORD not in application.errors()
    times = [record["time_ms"] for record in records_in((tmp_path / "found.jsonl").read_text())]
    assert times == sorted(times) and max(np.diff(times)) > 900


def test_a_camera_is_given_up_after_its_attempts(tare, app):
    with socket.socket() as deaf:  # bound, and not listening
        deaf.bind(("127.0.0.1", 0))
        uri = f"rtsp://admin:{PASSWORD}@127.0.0.1:{deaf.getsockname()[1]}/camera"
        source = on(type=4, uri=uri, rtsp_reconnect_interval_sec=1, rtsp_reconnect_attempts=1)
        result = tare("app", "-c", app(source0=source), "--json", status=1)
    assert result.stderr.count("tried again") == 1 and PASSWORD not in result.stdout + result.stderr


def broker_sink(protocol, port, **keys):
    library = f"/opt/nvidia/deepstream/deepstream/lib/libnvds_{protocol}_proto.so"
    usual = {"msg_broker_proto_lib": library, "msg_broker_conn_str": f"127.0.0.1;{port};events"}
    return on(type=6, msg_conv_frame_interval=1, **usual, **keys)


class Mosquitto:
    """A broker that wants a password, and the messages that reach a subscriber."""

    def __init__(self, folder):
        self.folder, self.port = folder, unused_port()
        passwords = folder / "passwords"
        subprocess.run(
            [program("mosquitto_passwd"), "-c", "-b", passwords, "camera", PASSWORD], check=True
        )
        lines = [f"listener {self.port} 127.0.0.1", f"password_file {passwords}", "user root"]
        lines += [
            f"log_dest file {folder}/broker.log",
            "log_type subscribe",
            "max_queued_messages 0",
        ]
        (folder / "broker.conf").write_text("\n".join(lines) + "\n")

    @contextlib.contextmanager
    def up(self):
        log = self.folder / "broker.log"
        log.write_text("")
        with started(program("mosquitto"), "-c", self.folder / "broker.conf") as broker:
            wait_for(lambda: listeners(self.port))
            login = ["-h", "127.0.0.1", "-p", self.port, "-u", "camera", "-P", PASSWORD]
            with (
                (self.folder / "heard").open("w") as heard,
                started(program("mosquitto_sub"), *login, "-t", "events", stdout=heard),
            ):
                wait_for(lambda: "events" in log.read_text())
                yield broker

    def messages(self):
        return [json.loads(line) for line in (self.folder / "heard").read_text().split("\n")[:-1]]

    def sink(self, password=PASSWORD, **keys):
        login = {"username": "camera", "password": password}
        settings = write_config(self.folder / "mqtt.txt", message_broker=login)
        return broker_sink("mqtt", self.port, msg_broker_config=settings, **keys)


def test_mqtt_gets_a_message_for_each_object(tare, app, tmp_path, clip):
    broker = Mosquitto(tmp_path)
    sensors = write_config(
        tmp_path / "sensors.txt",
        sensor0=on(id='north "gate"', type="Camera", location="45.293701447;-75.8303914499;48"),
        place0=on(id=1, name="Yard"),
    )
    sink = broker.sink(msg_conv_config=sensors) | {"msg_conv_frame_interval": 4}
    with broker.up():
        summary = tare.json("app", "-c", app(source0=on(uri=clip), tracker=on(), sink0=sink))
        wait_for(lambda: len(broker.messages()) == 4)
    assert summary["brokers"] == [{"sink": "sink0", "sent": 4, "dropped": 0}]
    red, blue = broker.messages()[2:]
    assert red["sensor"]["id"] == 'north "gate"' and red["place"]["name"] == "Yard"
    assert red["sensor"]["location"]["lat"] == 45.293701447
    assert list(blue["object"]["bbox"].values()) == [64, 48, 128, 96] and "blue" in blue["object"]
    assert red["object"]["id"] != blue["object"]["id"] and red["messageid"] != blue["messageid"]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", red["@timestamp"])


def test_a_wrong_password_is_reported_and_not_repeated(tare, app, tmp_path, clip):
    broker = Mosquitto(tmp_path)
    config = app(source0=on(uri=clip), sink0=broker.sink("letmein"))
    with broker.up():
        result = tare("app", "-c", config)
    assert "Not authorized" in result.stderr and "12 of 12 messages were dropped" in result.stderr
    (tmp_path / "mqtt.txt").write_text("[message-broker]\npassword letmein\n")
    unreadable = tare("app", "-c", config, status=1)
    assert "letmein" not in result.stdout + result.stderr + unreadable.stderr


def outlives(application, outage, count_heard):
    """While the broker is out the queue fills, and afterwards messages flow again."""
    with outage():
        wait_for(lambda: "is full" in application.errors())
        full = application.anonymous_kib()
        application.wait_frames(600)
        assert application.anonymous_kib() < full + 300
    with count_heard() as heard:
        before = heard()
        wait_for(lambda: heard() > before)
        summary = application.stop()
    (counts,) = summary["brokers"]
    assert counts["sent"] > 0 and counts["dropped"] > 600
    assert counts["sent"] + counts["dropped"] == 2 * summary["sources"][0]["frames"]


def test_mqtt_outlives_a_broker_that_is_restarted(tare, gst, app, tmp_path, picture):
    broker = Mosquitto(tmp_path)
    config = app(source0=on(pipeline=still(picture, -1)), sink0=broker.sink(queue_size="64KiB"))

    @contextlib.contextmanager
    def restarted():
        with broker.up():
            yield lambda: (tmp_path / "heard").stat().st_size

    with apps.running(tare, gst, config) as application:
        with broker.up():
            wait_for(broker.messages)
        outlives(application, contextlib.nullcontext, restarted)


def test_mqtt_outlives_a_broker_that_stops_reading(tare, gst, app, tmp_path, picture):
    broker = Mosquitto(tmp_path)
    config = app(source0=on(pipeline=still(picture, -1)), sink0=broker.sink(queue_size="256KiB"))
    with broker.up() as server, apps.running(tare, gst, config) as application:

        @contextlib.contextmanager
        def frozen():
            server.send_signal(signal.SIGSTOP)
            yield
            server.send_signal(signal.SIGCONT)

        wait_for(broker.messages)
        heard = tmp_path / "heard"
        outlives(application, frozen, lambda: contextlib.nullcontext(lambda: heard.stat().st_size))


class Kafka:
    """librdkafka's own mock cluster, of one broker on loopback, in this process."""

    def __init__(self):
        self.consumer = program("kcat")
        self.library = library = ctypes.CDLL("librdkafka.so.1")
        library.rd_kafka_new.restype = library.rd_kafka_mock_cluster_new.restype = ctypes.c_void_p
        library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
        self.handle = ctypes.c_void_p(library.rd_kafka_new(0, None, None, ctypes.c_size_t(0)))
        self.cluster = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(self.handle, 1))
        library.rd_kafka_mock_topic_create(self.cluster, b"events", 1, 1)
        self.address = library.rd_kafka_mock_cluster_bootstraps(self.cluster).decode()
        self.port = self.address.split(":")[1]

    def close(self):
        self.library.rd_kafka_mock_cluster_destroy(self.cluster)
        self.library.rd_kafka_destroy(self.handle)

    @contextlib.contextmanager
    def down(self):
        self.library.rd_kafka_mock_broker_set_down(self.cluster, 1)
        yield
        self.library.rd_kafka_mock_broker_set_up(self.cluster, 1)

    def ask(self, *words):
        command = [self.consumer, "-b", self.address, *words]
        return subprocess.run(
            command, capture_output=True, text=True, timeout=60, check=True
        ).stdout

    def count(self):
        return int(self.ask("-Q", "-t", "events:0:-1").split()[-1])


@pytest.fixture
def kafka():
    with contextlib.closing(Kafka()) as cluster:
        yield cluster


def test_kafka_gets_a_message_for_each_frame(tare, app, tmp_path, clip, kafka):
    config = app(
        source_list={"list": clip.name, "sensor_id_list": "gate"},
        secondary_gie0=on(config_file=apps.samples.classifier(tmp_path), operate_on_class_ids=2),
        sink0=broker_sink("kafka", kafka.port, msg_conv_payload_type=1),
    )
    assert tare.json("app", "-c", config)["brokers"][0]["sent"] == 6
    lines = [
        line.split(" ", 1) for line in kafka.ask("-Ceq", "-t", "events", "-K", " ").splitlines()
    ]
    messages = [json.loads(text) for _, text in lines]
    assert {key for key, _ in lines} == {message["sensorId"] for message in messages} == {"gate"}
    assert [message["id"] for message in messages] == list("012345")
    red, blue = (text.split("|")[1:] for text in messages[5]["objects"])
    assert red == ["0", "0", "64", "48", "red"] and blue[4:7] == ["blue", "#", "blue"]


def test_kafka_outlives_a_broker_that_is_restarted(tare, gst, app, picture, kafka):
    sink = broker_sink("kafka", kafka.port, queue_size="256KiB")
    with apps.running(
        tare, gst, app(source0=on(pipeline=still(picture, -1)), sink0=sink)
    ) as application:
        wait_for(kafka.count)
        outlives(application, kafka.down, lambda: contextlib.nullcontext(kafka.count))


@pytest.mark.parametrize("setting", [f"sasl.password=a;{PASSWORD}", f"linger.ms={PASSWORD}"])
def test_a_mistake_in_kafkas_settings_shows_no_value(tare, app, tmp_path, clip, kafka, setting):
    settings = write_config(tmp_path / "kafka.txt", message_broker={"proto_cfg": f'"{setting}"'})
    sink = broker_sink("kafka", kafka.port, msg_broker_config=settings)
    result = tare("app", "-c", app(source0=on(uri=clip), sink0=sink), status=1)
    assert "kafka.txt:2: proto-cfg, item" in result.stderr and PASSWORD not in result.stderr
