<?xml version="1.0" encoding="UTF-8"?>
<!--
  Fast DDS's default shared memory holds less than one VGA frame, so a best-effort subscriber loses
  most frames. Set FASTRTPS_DEFAULT_PROFILES_FILE to this file for the camera's driver as well as
  for afpose. UDP stays on, so other computers are still reached.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <maxMessageSize>4194304</maxMessageSize>
      <segment_size>16777216</segment_size>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>udp</transport_id>
      <type>UDPv4</type>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="camera_frames" is_default_profile="true">
    <rtps>
      <!-- Discovery can wait for the next announcement, by default for three seconds. -->
      <builtin>
        <discovery_config>
          <leaseAnnouncement><sec>1</sec></leaseAnnouncement>
        </discovery_config>
      </builtin>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
        <transport_id>udp</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
