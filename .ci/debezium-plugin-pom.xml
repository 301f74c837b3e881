<?xml version="1.0" encoding="UTF-8"?>
<!-- The jars of Debezium's PostgreSQL connector. .ci/debezium copies them into a folder. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>portico</groupId>
  <artifactId>debezium-for-tests</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>io.debezium</groupId>
      <artifactId>debezium-connector-postgres</artifactId>
      <version>3.8.0.Final</version>
    </dependency>
  </dependencies>
</project>
