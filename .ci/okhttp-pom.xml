<?xml version="1.0" encoding="UTF-8"?>
<!-- The jars of OkHttp, Android's HTTP client. .ci/okhttp copies them into a folder. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>portico</groupId>
  <artifactId>okhttp-for-tests</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>com.squareup.okhttp3</groupId>
      <artifactId>okhttp-jvm</artifactId>
      <version>5.5.1</version>
    </dependency>
    <dependency>
      <groupId>com.squareup.okhttp3</groupId>
      <artifactId>okhttp-sse</artifactId>
      <version>5.5.1</version>
    </dependency>
  </dependencies>
</project>
