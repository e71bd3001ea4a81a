"""For each limit in docs/limits.md, the tests that take it to its end and past it.

A limit goes by its constant or its option. A test is a file in tests/ and the start of a name.
"""

_VALUES, _PLAYERS, _LINK, _TOPOLOGIES, _TOOLS = (
    f"limits/try_{name}.py::test_" for name in ("values", "players", "link", "topologies", "tools")
)
_CONNECTING, _FLOODS = "nodes/test_connecting.py::test_", "nodes/test_floods.py::test_"
_SERVICE, _IDS = "rendezvous/test_service.py::test_", "cluster/test_ids.py::test_"
_WEIGHTS, _QUOTAS, _CROWDS = (
    f"nodes/test_{name}.py::test_" for name in ("weights", "quotas", "crowds")
)
_ADMISSION = "nodes/test_admission.py::test_"
_CONGESTION = "replication/test_congestion.py::test_"
_TILES = "replication/test_tile_maps.py::test_"
_CROSSING = "cluster/test_crossing_players.py::test_"
_DIRECT = "mesh/test_mesh_floods.py::test_"

TRIALS = {
    # Values and classes
    "schema.kinds.base.MAX_BYTES": [_VALUES + "length", _VALUES + "message"],
    "schema.kinds.base.MAX_ITEMS": [_VALUES + "length"],
    "kernel.tables.quantizer.MOST_STEPS": [_VALUES + "steps"],
    "objects.schema_comparison.LARGEST_INLINE": [
        "replication/test_large_values.py::test_every_size"
    ],
    "schema.kinds.arrays.MAX_DIMENSIONS": ["schema/test_arrays.py::test_a_bad_declaration"],
    "replication.wrapping.splices.MOST_SPLICES": [_TILES + "patches_are_right"],
    "replication.wrapping.compression.TICK_BUDGET": [
        _TILES + "a_value_is_compressed_once",
        _TILES + "a_spawn_that_the_budget",
    ],
    "replication.download.TEXT_OBJECTS": [_TILES + "a_download_with_much_text"],
    "objects.class_layout.MAX_VALUES": [_VALUES + "lanes"],
    "schema.annotations.MAX_DEPTH": [_VALUES + "depth"],
    "schema.kinds.unions.MAX_NESTING": ["schema/test_unions.py::test_records_nest"],
    "schema.recursion.MAX_RECURSIVE_RECORDS": ["schema/test_unions.py::test_a_recursive_type_has"],
    "nodes.shared.negotiator.MAX_TYPE_SURPLUS": [
        "objects/test_changed_types.py::test_a_joiners_types"
    ],
    "replication.containment.rules.MAX_NESTING": [
        "replication/test_containers.py::test_containers_nest"
    ],
    "nodes.shared.hello.MAX_DESCRIPTION": [_VALUES + "description"],
    "nodes.shared.hello.MAX_PACKED_DESCRIPTION": [_VALUES + "description"],
    "nodes.shared.negotiator.MAX_SURPLUS": [_FLOODS + "a_description_far_longer"],
    "nodes.shared.spawn_info.MAX_KEY": [_VALUES + "key"],
    "nodes.server.interest.MAX_VIEWPOINTS": [
        "replication/test_visibility.py::test_a_player_has_at_most"
    ],
    # Joining
    "Server.max_players": [_VALUES + "players"],
    "replication.receiver.MOST_PLAYERS": [_VALUES + "players_in_a_lifetime"],
    "schema.kinds.composites.LAST_SERIAL": [_IDS + "a_player_whose_block_is_full"],
    "nodes.shared.hello.MAX_NAME": [_VALUES + "name_and_token"],
    "nodes.shared.hello.MAX_TOKEN": [_VALUES + "name_and_token"],
    "transport.addresses.LEAST_SHARE": [_ADMISSION + "a_lan_party", _ADMISSION + "one_address"],
    "objects.requests.MAX_ACCOUNT": [_ADMISSION + "an_account_that"],
    "objects.requests.DEFER_TIMEOUT": [_ADMISSION + "a_deferred_request_ends"],
    "Server.load_timeout": [_ADMISSION + "that_takes_ten_minutes"],
    "Server.grace": ["nodes/test_joining.py::test_a_player_waits_as_long"],
    "link.connection.FINISH_PATIENCE": ["nodes/test_closing.py::test_a_close_gives_up"],
    "link.connection.FINISH_SILENCE": ["nodes/test_closing.py::test_a_close_gives_up"],
    "Server.timeout": [_CONNECTING + "a_quiet_connection_lasts"],
    "nodes.server.roster.DOWNLOADS_PER_TICK": [_VALUES + "downloads"],
    "nodes.server.roster.OBJECTS_PER_TICK": [_VALUES + "downloads"],
    "nodes.server.roster.REFRESH_INTERVAL": [_VALUES + "refreshes"],
    "nodes.shared.negotiator.MAX_BUILDS": [_VALUES + "builds"],
    "nodes.client.api.MAX_EARLY_MESSAGES": [_VALUES + "early_messages"],
    # From a player
    "Server.message_rate": [_PLAYERS + "rate_and_burst"],
    "nodes.server.hosted_player.BURST": [_PLAYERS + "rate_and_burst"],
    "nodes.server.hosted_player.WORK_PER_UPDATE": [
        _PLAYERS + "work_in_an_update",
        _DIRECT + "heavy_messages",
    ],
    "nodes.server.hosted_player.TICK_SHARE": [
        _FLOODS + "slow_handlers_take_half_a_tick",
        _DIRECT + "a_batch",
    ],
    "nodes.server.hosted_player.FLOOD_PATIENCE": [_PLAYERS + "patience"],
    "nodes.server.hosted_player.MAX_UPWARD": [
        _PLAYERS + "bytes_that_wait",
        _PLAYERS + "bytes_in_a_batch",
        _DIRECT + "state_for",
    ],
    "replication.sender.MAX_NOTES_UPWARD": [_PLAYERS + "messages_in_a_batch"],
    "replication.sender.MAX_NOTE_BYTES_UPWARD": [_FLOODS + "large_messages_come_in_batches"],
    "replication.receiver.STEPS_PER_NOTE": [_PLAYERS + "steps_and_objects"],
    "replication.receiver.OBJECTS_PER_NOTE": [_PLAYERS + "steps_and_objects"],
    "nodes.server.frame_slicer.PART_STEPS": [_FLOODS + "a_large_batch_is_applied_in_parts"],
    "nodes.server.frame_slicer.PART_WEIGHT": [_PLAYERS + "weight_of_a_part"],
    "nodes.server.frame_slicer.MOST_EXTRA_PARTS": [
        "replication/test_container_moves.py::test_a_move_in_a_large_batch_is_whole_or_undone"
    ],
    "nodes.server.frame_slicer.PART_NOTE_BYTES": [_FLOODS + "an_update_stops_between_the_messages"],
    "schema.kinds.base.MAX_WEIGHT": [_WEIGHTS, _DIRECT + "a_direct_message"],
    "timeline.inputs.INPUT_WEIGHT": [_WEIGHTS + "an_input_is_lighter"],
    "Server.max_owned": [_PLAYERS + "owned"],
    "Server.max_weight": [_QUOTAS],
    "nodes.server.roster.ORPHANS_PER_TICK": [_FLOODS + "what_a_leaver_owned"],
    "schema.tracked.hash_collisions.FREE_COLLISIONS": [_CROWDS],
    "schema.tracked.hash_collisions.COLLISION_WEIGHT": [_CROWDS],
    "replication.receiver.ASIDES_PER_NOTE": [_PLAYERS + "asides"],
    "replication.receiver.MAX_WAITING_BYTES": [_PLAYERS + "asides"],
    "kernel.tables.history.MAX_UNTRUSTED_BYTES": [_FLOODS + "states_whose_ticks_do_not_rise"],
    "kernel.inputs.queue.MAX_QUEUED": ["timeline/test_inputs.py::test_a_flood_of_inputs"],
    "kernel.inputs.queue.MAX_SKEW": [_PLAYERS + "input_numbers"],
    "Server.max_rewind": ["timeline/test_rewind.py::test_a_client_cannot_stretch_the_limit"],
    # To a player
    "Server.backlog": [_PLAYERS + "backlog"],
    "link.channels.DEFAULT_LIMIT": [_PLAYERS + "backlog"],
    "nodes.client.host_session.MAX_FRAME": [_PLAYERS + "bytes_in_a_batch_from_the_host"],
    "kernel.sessions.backlog.MAX_STUCK": [
        _CONGESTION + "eighty_bullets",
        _CONGESTION + "a_fast_line",
    ],
    "kernel.sessions.backlog.PATIENCE": [
        _CONGESTION + "eighty_bullets",
        _CONGESTION + "a_fast_line",
    ],
    "kernel.channels.sequenced.SEQUENCED_BACKLOG": [_LINK + "unreliable_size"],
    "kernel.channels.sequenced.SEQUENCED_PATIENCE": [_LINK + "unreliable_wait"],
    "nodes.shared.rpc.MAX_PENDING_CALLS": [_PLAYERS + "pending_calls"],
    "nodes.client.manager.CLAIM_TIMEOUT": [_PLAYERS + "claims"],
    "nodes.shared.rpc.MAX_ERROR": [_PLAYERS + "texts"],
    "link.disconnect.MAX_DETAIL": [_PLAYERS + "texts"],
    "objects.player.LEAST_BUDGET": [_PLAYERS + "budget"],
    "nodes.shared.base.MAX_CATCH_UP": ["nodes/test_running.py::test_update_keeps_the_rate"],
    # The link
    "link.wire.MAX_DATAGRAM": [_LINK + "datagram"],
    "link.wire.MIN_DATAGRAM": ["link/test_mtu.py::test_a_path_below_the_floor"],
    "link.connection.STALL_SECONDS": ["link/test_mtu.py::test_a_peer_that_is_heard_but"],
    "transport.pktinfo.MAX_SENDERS": ["transport/test_interfaces.py::test_many_senders"],
    "link.wire.MAX_HELLO": [_LINK + "greeting"],
    "kernel.packets.pacing.MAX_RATE": [_LINK + "rate"],
    "kernel.packets.loss_detection.MAX_IN_FLIGHT": [_LINK + "in_flight"],
    "kernel.channels.send_stream.MAX_LEAD": [_LINK + "lead"],
    "kernel.packets.codec.MAX_UNANSWERED": [_LINK + "unanswered"],
    "kernel.packets.acks.WINDOW": [_LINK + "window"],
    "link.reassembly.MAX_PARTIAL_SEQUENCED": [_LINK + "half_received_unreliable"],
    "link.pipes.MAX_UNREAD": [_LINK + "unread"],
    "transport.base.RECEIVE_BATCH": [_LINK + "datagrams_held_back_and_read"],
    "link.time_slices.SHARE": [_FLOODS + "strangers_share", _FLOODS + "packets_beyond"],
    "link.server_handshake.EXCHANGES_PER_CALL": [_LINK + "knocks"],
    "link.server_handshake.MAX_QUEUED": [_LINK + "knocks"],
    "link.server_handshake.MAX_QUEUED_EACH": ["link/test_handshake.py::test_one_address"],
    "link.server_handshake.MAX_HANDSHAKES": [_LINK + "handshakes"],
    "link.server_handshake.HANDSHAKE_PATIENCE": [_LINK + "handshakes"],
    "link.dial.MAX_ADDRESSES": [_LINK + "addresses"],
    # Mesh and lockstep
    "Peer.max_players": [_TOPOLOGIES + "peers"],
    "mesh.links.protocol.MAX_PEERS": [_TOPOLOGIES + "peers"],
    "Peer.timeout": [_TOPOLOGIES + "silence"],
    "Peer.grace": [_TOPOLOGIES + "silence"],
    "mesh.roles.hosting.SKIPPED_IDS": ["mesh/test_mesh_grace.py::test_an_account_outlasts_its"],
    "mesh.roles.backups.MAX_BACKUP_RATE": ["mesh/test_mesh_backups.py::test_a_backup_keeps"],
    "mesh.state.backup_store.MAX_BACKUP_BYTES": ["mesh/test_mesh_backups.py::test_with_no_backup"],
    "mesh.links.routing.MAX_HOPS": [_TOPOLOGIES + "hops"],
    "mesh.state.direct_messages.MAX_HELD": [_TOPOLOGIES + "direct_messages"],
    "mesh.links.protocol.MOST_PLAYERS": [_TOPOLOGIES + "peers_in_a_lifetime"],
    "lockstep.simulation.turns.MOST_SLOTS": [_TOPOLOGIES + "slots"],
    "lockstep.simulation.turns.MOST_PLAYERS": [_TOPOLOGIES + "slots"],
    "lockstep.simulation.commands.TURN_BYTES": [_TOPOLOGIES + "commands_and_inputs"],
    "lockstep.simulation.commands.INPUT_BYTES": [_TOPOLOGIES + "commands_and_inputs"],
    "lockstep.sync.outbox.MOST_WAITING": [_TOPOLOGIES + "commands_and_inputs"],
    "lockstep.simulation.turns.MOST_DELAY": [_TOPOLOGIES + "match_settings"],
    "lockstep.simulation.turns.MOST_ROLLBACK": [_TOPOLOGIES + "match_settings"],
    "lockstep.simulation.turns.LONGEST_TURN": [_TOPOLOGIES + "match_settings"],
    "lockstep.simulation.turns.MOST_STEPS": [_TOPOLOGIES + "match_settings"],
    # Rendezvous
    "Rendezvous.max_rooms": [_SERVICE + "rooms_are_limited"],
    "Rendezvous.max_rooms_per_ip": [_SERVICE + "rooms_are_limited"],
    "Rendezvous.max_members": [_SERVICE + "members_are_limited"],
    "rendezvous.service.MAX_MEMBERS": [_TOPOLOGIES + "all_members"],
    "Rendezvous.entry_rate": [_SERVICE + "guessing_is_slowed"],
    "rendezvous.registry.REQUEST_RATE": [_SERVICE + "a_members_requests"],
    "rendezvous.registry.REQUEST_BURST": [_SERVICE + "a_members_requests"],
    "Rendezvous.relay_rate": [_SERVICE + "relayed_bytes_are_limited"],
    "Rendezvous.total_relay_rate": [_SERVICE + "relayed_bytes_are_limited"],
    "rendezvous.service.MAX_ORIGINS": [_TOPOLOGIES + "origins"],
    "rendezvous.registry.MAX_EXPIRED": [_TOPOLOGIES + "expired_codes"],
    "rendezvous.sockets.MAX_PATHS": [_TOPOLOGIES + "paths"],
    "nodes.shared.lan_discovery.MAX_GAMES": ["rendezvous/test_lan.py::test_beacons_are_bounded"],
    "nodes.shared.lan_discovery.MAX_NAME": [
        "rendezvous/test_lan.py::test_beacons_are_bounded",
        "rendezvous/test_lan.py::test_a_bad_setting",
    ],
    # Cluster
    "Gateway.max_players": ["cluster/test_joining.py::test_a_client_of_another_game_and_a_full"],
    "cluster.gateway.gateway.MAX_UPWARD": [_TOPOLOGIES + "datagrams_in_a_tick"],
    "cluster.gateway.capacity.SPARE_SLOTS": [_CROSSING + "a_full_gateway_lets_only"],
    "cluster.gateway.capacity.SPARE_PER_ADDRESS": [_CROSSING + "a_full_gateway_lets_only"],
    "cluster.zone.crossing.crossings.ANSWER_HOPS": [_CROSSING + "a_reply_follows_its_player_only"],
    "cluster.zone.admission.MAX_WAITING": [_TOPOLOGIES + "players_who_wait"],
    "schema.kinds.composites.MOST_BLOCKS": [_IDS + "the_last_players_of_a_cluster"],
    "cluster.zone.peering.tunnel.BACKLOG": [_TOPOLOGIES + "tunnel"],
    "cluster.atlas.MAX_NAME": [_TOPOLOGIES + "names_and_tiles"],
    "cluster.shared.tiles.MAX_TILES": [_TOPOLOGIES + "names_and_tiles"],
    "cluster.zone.handoffs.MAX_TRANSFER": [_TOPOLOGIES + "handoff"],
    "cluster.zone.players.MAX_SAVED_CONNECTION": [_TOPOLOGIES + "saved_connection"],
    "cluster.zone.players.MAX_PINS": [_TOPOLOGIES + "pins"],
    "cluster.zone.handoff_state.MAX_HELD": [_TOPOLOGIES + "held"],
    "cluster.zone.handoff_state.MAX_HELD_BYTES": [_TOPOLOGIES + "held"],
    "cluster.zone.remote_calls.MAX_DEPARTED": [_TOPOLOGIES + "departed"],
    "cluster.zone.remote_calls.MAX_HOPS": [_TOPOLOGIES + "forwarding"],
    "cluster.bus.local.MAX_UNREAD": [_TOPOLOGIES + "unread"],
    "cluster.bus.nats.MAX_NAME": [_TOPOLOGIES + "cluster_name"],
    # Tools
    "tools.inspector.request_queue.MOST_WAITING": [_TOOLS + "requests"],
    "tools.inspector.web.PATIENCE": [_TOOLS + "requests"],
    "tools.inspector.objects.LONGEST_VALUE": [_TOOLS + "value"],
    "system.conditioner.MAX_DELAYED": [_LINK + "datagrams_held_back_and_read"],
    "testing.simulator.RECEIVE_BUFFER": ["testing/test_simulator.py::test_a_paused_node_finds"],
}

UNTRIED = {
    "cluster.bus.nats.MAX_COMMANDS": "it needs a NATS client whose thread has stalled",
    "cluster.bus.nats.MAX_UNSENT": "it needs a NATS server that has stopped reading",
    "lockstep.simulation.checkpoint.LARGEST": "a world of that size takes minutes to build",
}
